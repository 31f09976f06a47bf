// Calls into libcuda.so.1, real or fake, for programs that are built without CUDA's headers.
#include <dlfcn.h>

// The driver's function `name`, whose result and parameters have these types.
#define DRIVER(result, name, ...) ((result(*)(__VA_ARGS__))dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))
// A function of the runtime that not every compiler's libomptarget has to link with.
#define RUNTIME(result, name, ...) ((result(*)(__VA_ARGS__))dlsym(RTLD_DEFAULT, #name))
