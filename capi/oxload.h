// oxload: a GPU layer that needs only libc, and allocates nothing after start-up.
//
// - Inputs come before outputs. An output is written only on success, unless it says otherwise.
// - A null pointer, a null or stale handle, a short arena or a full table changes nothing.
// - Any thread may make any call, but nothing may be destroyed during another call that uses it.
// - Every other failure leaves a record in the device's journal: see oxload_take_record.
//
// Generated from capi/src by `make capi-header`.

#ifndef OXLOAD_H
#define OXLOAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// An initialiser for the oxload_argument that stands for a variable.
#define OXLOAD_ARGUMENT(variable) {&(variable), sizeof(variable)}

// As `device` in a config: the host device, which runs the functions of shared objects.
#define OXLOAD_HOST_DEVICE -1

// How many devices can be open at once.
#define OXLOAD_MAX_DEVICES 64

// How a call ended. These numbers never change.
typedef enum oxload_status {
  // It succeeded.
  OXLOAD_OK = 0,
  // A pointer is null, or a number is out of range.
  OXLOAD_INVALID_ARGUMENT = 1,
  // A handle is null, stale, or of another device.
  OXLOAD_INVALID_HANDLE = 2,
  // The arena is too short, or the hook gave no memory.
  OXLOAD_NO_HOST_MEMORY = 3,
  // One of the capacities is used up.
  OXLOAD_TABLE_FULL = 4,
  // The device has no room.
  OXLOAD_NO_DEVICE_MEMORY = 5,
  // The NVIDIA driver is missing or too old.
  OXLOAD_NO_DRIVER = 6,
  // There is no such GPU.
  OXLOAD_NO_DEVICE = 7,
  // The image is damaged, or not for this device.
  OXLOAD_BAD_IMAGE = 8,
  // There is no such kernel, global, allocation, mapping or record.
  OXLOAD_NOT_FOUND = 9,
  // A range lies partly inside a mapping.
  OXLOAD_OVERLAP = 10,
  // The driver refused a call. The device can still be used.
  OXLOAD_DRIVER_FAILED = 11,
  // A kernel faulted. The driver refuses all further work in this process.
  OXLOAD_FAULT = 12,
  // The work has not ended yet.
  OXLOAD_NOT_READY = 13,
  // The text was cut short to fit the buffer.
  OXLOAD_TRUNCATED = 14,
} oxload_status;

// How many of each thing a device can have at once: up to 1024 queues, and 4194304 of the rest.
typedef struct oxload_capacities {
  // Each takes a stream and 1 MiB of the driver's pinned memory.
  size_t queues;
  size_t events;
  size_t modules;
  // And prepared launches.
  size_t kernels;
  // Of device memory and of pinned memory together.
  size_t allocations;
  // Unless this is 0, mappings take a queue of their own.
  size_t mappings;
  // Of one launch.
  size_t arguments;
} oxload_capacities;

// An allocator of the caller's. It is asked once, by oxload_open, for a block of any alignment.
typedef struct oxload_hooks {
  // Returns null if it has no memory.
  void *(*allocate)(void *user, size_t bytes);
  // Gets the block back when the device is closed, or cannot be opened. It may be null.
  void (*release)(void *user, void *block, size_t bytes);
  void *user;
} oxload_hooks;

// What oxload_open needs. Start from oxload_default_config, and set an arena or the hooks.
typedef struct oxload_config {
  // A GPU's ordinal, or OXLOAD_HOST_DEVICE.
  int device;
  // A CUcontext that outlives the device, to use in place of `device`. With null, a GPU is used
  // in its primary context.
  void *context;
  struct oxload_capacities capacities;
  // Memory of any alignment, which is the device's until it is closed. With null, the hooks
  // give it.
  void *arena;
  size_t arena_bytes;
  struct oxload_hooks hooks;
} oxload_config;

// An open device. All zeros is the null handle, here and for every other kind.
typedef struct oxload_device {
  uint64_t id;
} oxload_device;

// One failure. It can be copied, and be rendered after all that it names is gone.
typedef struct oxload_record {
  enum oxload_status status;
  // The driver's CUresult, or 0.
  int driver_status;
  // Whether the call went on another way, and so succeeded.
  bool is_recovered;
  // For oxload_render_record.
  uint64_t opaque[96];
} oxload_record;

// A share of a large copy. It divides the work by itself, so any number of threads can call it.
typedef void (*oxload_job)(void *context);

// Threads of the caller's that share large copies of ordinary memory.
typedef struct oxload_workers {
  // How many threads can run at once, the calling one included. Up to 8 are used.
  size_t threads;
  // Must call `job(context)` on this thread, offer that call to `threads - 1` others, and return
  // when every call that began has ended. A thread that is busy or asleep may be left out.
  void (*run)(void *user, size_t threads, oxload_job job, void *context);
  void *user;
} oxload_workers;

// What a device is.
typedef struct oxload_properties {
  // Ten times the compute capability; 0 for the host device.
  uint32_t sm;
  uint32_t multiprocessors;
  uint32_t threads_per_multiprocessor;
  // In the first dimension of a grid.
  uint32_t max_blocks;
  // In a block.
  uint32_t max_threads;
  uint32_t warp_size;
  size_t memory_bytes;
  // Its CUcontext; null for the host device.
  void *context;
} oxload_properties;

// A point in a queue, which can be recorded again and again. It counts as done until it is.
typedef struct oxload_event {
  uint64_t id;
} oxload_event;

// Copies and launches that run in order. Threads that share a queue take turns.
typedef struct oxload_queue {
  uint64_t id;
} oxload_queue;

// An address on a device. It is a CUdeviceptr on a GPU, and a pointer on the host device.
typedef uint64_t oxload_address;

// A loaded image.
typedef struct oxload_module {
  uint64_t id;
} oxload_module;

// A kernel of a loaded image.
typedef struct oxload_kernel {
  uint64_t id;
} oxload_kernel;

// Is shown one symbol, whose name lies in the image. It may call the library.
typedef void (*oxload_visitor)(void *user, const char *name);

// The shape of a launch. No dimension may be 0.
typedef struct oxload_geometry {
  uint32_t blocks[3];
  uint32_t threads[3];
  // Dynamic shared memory per block. More than 48 KiB is asked for as needed.
  uint32_t shared_bytes;
} oxload_geometry;

// The value for one of a kernel's parameters.
typedef struct oxload_argument {
  const void *value;
  size_t bytes;
} oxload_argument;

// A kernel and its geometry, with a CUDA graph that launches them in half the time. The host device
// and drivers before CUDA 12 launch it plainly. Threads that share one take turns.
typedef struct oxload_prepared {
  uint64_t id;
} oxload_prepared;

// Evenly spaced rows. A pitch runs from the start of one to that of the next: it is at least
// `row_bytes`, and below 2 GiB.
typedef struct oxload_rows {
  size_t count;
  size_t row_bytes;
  size_t to_pitch;
  size_t from_pitch;
} oxload_rows;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// GPU 0, with modest capacities and no memory.
struct oxload_config oxload_default_config(void);

// Starts the driver, and says how many GPUs it offers.
enum oxload_status oxload_gpu_count(size_t *count);

// The size of the arena that these capacities need, on any device. It does not use the driver.
enum oxload_status oxload_arena_bytes(const struct oxload_capacities *capacities, size_t *bytes);

// Opens a device, and makes all of its tables.
//
// There is no journal yet, so `failure`, unless it is null, gets the record of any failure but a
// null pointer or a negative ordinal.
enum oxload_status oxload_open(const struct oxload_config *config,
                               struct oxload_device *device,
                               struct oxload_record *failure);

// As oxload_open, with `workers` unless that is null. The struct is copied, and any thread that
// copies may call its hook until the device is closed.
//
// The threads copy through 32 MiB that is pinned here, and kept until then. The host device does not
// use them.
enum oxload_status oxload_open_with_workers(const struct oxload_config *config,
                                            const struct oxload_workers *workers,
                                            struct oxload_device *device,
                                            struct oxload_record *failure);

// Waits for the device, and frees everything that it has, even if that fails. Its handles are stale
// and its arena is the caller's again.
enum oxload_status oxload_close(struct oxload_device device);

// Says what a device is.
enum oxload_status oxload_describe(struct oxload_device device,
                                   struct oxload_properties *properties);

// Waits for all that the device's queues have been given so far, by any thread.
enum oxload_status oxload_device_wait(struct oxload_device device);

// Makes an event.
enum oxload_status oxload_event_create(struct oxload_device device, struct oxload_event *event);

// Destroys an event. Queues that wait for it still do.
enum oxload_status oxload_event_destroy(struct oxload_event event);

// Moves an event to the present end of a queue.
enum oxload_status oxload_event_record(struct oxload_queue queue, struct oxload_event event);

// Makes a queue's later work wait for the point that an event is at now.
enum oxload_status oxload_queue_wait_for(struct oxload_queue queue, struct oxload_event event);

// Waits until the work before an event has ended.
enum oxload_status oxload_event_wait(struct oxload_event event);

// Gives OXLOAD_NOT_READY unless the work before an event has ended.
enum oxload_status oxload_event_poll(struct oxload_event event);

// Takes the oldest record, or gives OXLOAD_NOT_FOUND. A journal keeps the oldest 32.
enum oxload_status oxload_take_record(struct oxload_device device, struct oxload_record *record);

// Says how many failures found the journal full since this was last called.
enum oxload_status oxload_take_lost(struct oxload_device device, uint64_t *count);

// Writes a record as one line, with the kernel's readable name and the driver's reason.
//
// As with snprintf, the text ends in a NUL unless `size` is 0, and `length`, unless it is null, gets
// the length of the whole text. Both hold with OXLOAD_TRUNCATED too.
enum oxload_status oxload_render_record(const struct oxload_record *record,
                                        char *buffer,
                                        size_t size,
                                        size_t *length);

// Allocates device memory, aligned to 256 bytes. No bytes give the address 0.
enum oxload_status oxload_allocate(struct oxload_device device,
                                   size_t bytes,
                                   oxload_address *address);

// Waits for the device's queues, and frees device memory. The address 0 is ignored.
enum oxload_status oxload_free(struct oxload_device device, oxload_address address);

// Allocates host memory that the device can copy while the host goes on.
enum oxload_status oxload_allocate_pinned(struct oxload_device device, size_t bytes, void **host);

// Waits for the device's queues, and frees pinned memory. Null is ignored.
enum oxload_status oxload_free_pinned(struct oxload_device device, void *host);

// Gives the device memory that was freed, and is being kept for reuse, back to the driver.
enum oxload_status oxload_trim(struct oxload_device device);

// Gives a host range a copy on the device, and with `copy` fills it.
//
// A range inside a mapping shares it, and adds to its count of references. This and the next three
// wait for the device's queues before they touch a mapping, and are complete when they return.
enum oxload_status oxload_map(struct oxload_device device,
                              const void *host,
                              size_t bytes,
                              bool copy,
                              oxload_address *address);

// Drops one reference to the mapping that holds a range, and with `copy` first copies the range
// back. The last reference frees the device's memory. It is dropped even if the copy fails.
enum oxload_status oxload_unmap(struct oxload_device device, void *host, size_t bytes, bool copy);

// Copies a mapped range to the device.
enum oxload_status oxload_update_device(struct oxload_device device,
                                        const void *host,
                                        size_t bytes);

// Copies a mapped range back to the host.
enum oxload_status oxload_update_host(struct oxload_device device, void *host, size_t bytes);

// Loads an image, whose bytes must stay as they are until it is unloaded.
//
// A GPU takes a cubin, a fatbin, or PTX with its NUL, and the host device a shared object. Of the
// images in clang's .llvm.offloading section, each takes the one that fits.
enum oxload_status oxload_load(struct oxload_device device,
                               const void *image,
                               size_t bytes,
                               struct oxload_module *module);

// Waits for the device's queues, unloads an image and releases its kernels and their prepared
// launches. If the wait fails, nothing changes.
enum oxload_status oxload_unload(struct oxload_module module);

// Finds a kernel by its symbol. Each call takes a place in the table of kernels.
enum oxload_status oxload_find_kernel(struct oxload_module module,
                                      const char *name,
                                      struct oxload_kernel *kernel);

// Gives a kernel's place in the table back. Its queued launches still run. While it has a
// prepared launch, this gives OXLOAD_INVALID_ARGUMENT.
enum oxload_status oxload_release_kernel(struct oxload_kernel kernel);

// The most threads per block that a kernel can run with.
enum oxload_status oxload_max_threads(struct oxload_kernel kernel, uint32_t *threads);

// Finds a global by its symbol. `bytes`, unless it is null, gets its size.
enum oxload_status oxload_find_global(struct oxload_module module,
                                      const char *name,
                                      oxload_address *address,
                                      size_t *bytes);

// Shows `visit` each kernel of a cubin, or each function that a shared object exports. PTX and
// fatbins give OXLOAD_BAD_IMAGE.
enum oxload_status oxload_list_kernels(struct oxload_module module,
                                       oxload_visitor visit,
                                       void *user);

// As oxload_list_kernels, for globals.
enum oxload_status oxload_list_globals(struct oxload_module module,
                                       oxload_visitor visit,
                                       void *user);

// Makes a launch ready for any queue of the device, and runs nothing. It needs one argument for each
// parameter, with any value. It takes a place in the table of kernels, and the driver allocates for
// it, so call this at start-up.
enum oxload_status oxload_prepare(struct oxload_queue queue,
                                  struct oxload_kernel kernel,
                                  const struct oxload_geometry *geometry,
                                  const struct oxload_argument *arguments,
                                  size_t count,
                                  struct oxload_prepared *prepared);

// As oxload_launch, in less time. It is quickest if the arguments are those of its last launch, and
// take up to 256 bytes. They are compared, so their padding must be initialised too.
//
// The driver runs the launches of one graph one after another. So once a queue has used the graph,
// other queues launch plainly until that one has been waited for.
enum oxload_status oxload_launch_prepared(struct oxload_queue queue,
                                          struct oxload_prepared prepared,
                                          const struct oxload_argument *arguments,
                                          size_t count);

// Gives a prepared launch's graph and its place in the table back. Its queued launches still run.
enum oxload_status oxload_release_prepared(struct oxload_prepared prepared);

// Takes one of the device's queues. Its stream does not wait for CUDA's default stream.
enum oxload_status oxload_queue_create(struct oxload_device device, struct oxload_queue *queue);

// Takes a queue whose work goes to the caller's CUstream, in order with the caller's own.
//
// The stream must be of the device's context, and outlive the queue. Null is the default stream;
// CU_STREAM_PER_THREAD is refused.
enum oxload_status oxload_queue_adopt(struct oxload_device device,
                                      void *stream,
                                      struct oxload_queue *queue);

// Waits for a queue and gives it back, even if the wait fails.
enum oxload_status oxload_queue_destroy(struct oxload_queue queue);

// A queue's CUstream, for work of the caller's own. oxload_queue_wait covers that work, but freeing
// memory does not. From now on the queue's waits ask the driver, which is slower.
enum oxload_status oxload_queue_stream(struct oxload_queue queue, void **stream);

// Waits until a queue's work has ended, and what its kernels printed is out.
enum oxload_status oxload_queue_wait(struct oxload_queue queue);

// Gives OXLOAD_NOT_READY unless a queue's work has ended.
enum oxload_status oxload_queue_poll(struct oxload_queue queue);

// Queues a copy to the device. The host's memory has been read when this returns: a small copy is
// staged, and a large one waits for the queue.
enum oxload_status oxload_upload(struct oxload_queue queue,
                                 oxload_address to,
                                 const void *from,
                                 size_t bytes);

// Copies to the host, and so waits for the queue.
enum oxload_status oxload_download(struct oxload_queue queue,
                                   void *to,
                                   oxload_address from,
                                   size_t bytes);

// Queues a copy from pinned memory, which must be left alone until the copy has ended.
enum oxload_status oxload_upload_pinned(struct oxload_queue queue,
                                        oxload_address to,
                                        const void *from,
                                        size_t bytes);

// Queues a copy to pinned memory, which must be left alone until the copy has ended.
enum oxload_status oxload_download_pinned(struct oxload_queue queue,
                                          void *to,
                                          oxload_address from,
                                          size_t bytes);

// Queues a copy between two ranges of the device that do not overlap.
enum oxload_status oxload_copy(struct oxload_queue queue,
                               oxload_address to,
                               oxload_address from,
                               size_t bytes);

// Queues the setting of each byte of a range to `value`.
enum oxload_status oxload_fill(struct oxload_queue queue,
                               oxload_address to,
                               uint8_t value,
                               size_t bytes);

// Queues a kernel, which needs one argument for each parameter. They are read during the call.
//
// The host device calls the function once, whatever the grid, with one uintptr_t for each argument:
// the bytes of a value that fits, and else the address of the value.
enum oxload_status oxload_launch(struct oxload_queue queue,
                                 struct oxload_kernel kernel,
                                 const struct oxload_geometry *geometry,
                                 const struct oxload_argument *arguments,
                                 size_t count);

// Queues one copy of many rows to the device. Ordinary memory has been read when this returns.
// Pinned or managed memory must hold all of the rows, and be left alone until the copy has ended.
enum oxload_status oxload_upload_rows(struct oxload_queue queue,
                                      oxload_address to,
                                      const void *from,
                                      const struct oxload_rows *rows);

// Queues one copy of many rows to the host, whose memory must be left alone until the copy has ended.
enum oxload_status oxload_download_rows(struct oxload_queue queue,
                                        void *to,
                                        oxload_address from,
                                        const struct oxload_rows *rows);

// A constant string that says what a status means. Any number may be given.
const char *oxload_status_text(int status);

#ifdef __cplusplus
} // extern "C"
#endif // __cplusplus

#endif /* OXLOAD_H */
