// Has libLLVM 23 pack and register device images, as its clang-linker-wrapper would.
//
//   wrap23 OUTPUT.bc <SECTION      SECTION holds the version 1 containers that 22's wrapper made
//
// The library comes without headers, so its functions are declared here with as much of their types
// as they use.
#include <cstdint>
#include <cstring>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

template <class T> struct Span {
  const T *data;
  size_t size;
};
using Text = Span<char>;

struct OffloadingImage {
  uint32_t kinds, flags;
  void *index_of_strings[3];
  const Text *keys_and_values;
  uint32_t pairs, capacity;
  void *buffer;
};
struct Written {
  Text text;
  size_t capacity;
};
struct Entries {
  void *begin, *end;
};

// Two of these return a class, which is an address passed first.
void write(Written *, Span<OffloadingImage>) asm("_ZN4llvm6object13OffloadBinary5writeENS_8ArrayRefINS1_15OffloadingImageEEE");
Entries entries(void *module) asm("_ZN4llvm10offloading20getOffloadEntryArrayERNS_6ModuleE");
void wrap(void **error, void *module, Span<Text> containers, Entries, Text suffix, bool relocatable) asm(
    "_ZN4llvm10offloading18wrapOpenMPBinariesERNS_6ModuleENS_8ArrayRefINS3_IcEEEESt4pairIPNS_14GlobalVariableES8_ENS_9StringRefEb");
extern "C" {
void *LLVMContextCreate();
void *LLVMModuleCreateWithNameInContext(const char *name, void *context);
void LLVMSetTarget(void *module, const char *triple);
void *LLVMCreateMemoryBufferWithMemoryRangeCopy(const char *data, size_t size, const char *name);
int LLVMWriteBitcodeToFile(void *module, const char *path);
}

struct Header {
  uint32_t magic, version;
  uint64_t size, entry, entry_size;
};
struct Entry {
  uint32_t kinds, flags;
  uint64_t strings, pairs, image, image_size;
};

template <class T> static T read(const char *at) {
  T value;
  memcpy(&value, at, sizeof value);
  return value;
}

static Text repacked(const char *container) {
  Entry entry = read<Entry>(container + read<Header>(container).entry);
  std::vector<Text> strings;
  for (uint64_t i = 0; i < 2 * entry.pairs; i++) {
    const char *string = container + read<uint64_t>(container + entry.strings + 8 * i);
    strings.push_back({string, strlen(string)});
  }
  void *buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(container + entry.image, entry.image_size, "image");
  uint32_t pairs = entry.pairs;
  OffloadingImage image = {entry.kinds, entry.flags, {}, strings.data(), pairs, pairs, buffer};
  Written written;
  write(&written, {&image, 1});
  return written.text;
}

int main(int argc, char **argv) {
  if (argc != 2) return std::cerr << "usage: wrap23 OUTPUT.bc <SECTION\n", 2;
  std::string section(std::istreambuf_iterator<char>(std::cin), {});
  std::vector<Text> containers;
  // The linker aligns each container with zeros.
  for (size_t at = 0; (at = section.find_first_not_of('\0', at)) != section.npos; at += read<Header>(&section[at]).size)
    containers.push_back(repacked(&section[at]));

  void *module = LLVMModuleCreateWithNameInContext("offload.wrapper.module", LLVMContextCreate()), *error;
  LLVMSetTarget(module, "x86_64-pc-linux-gnu");
  wrap(&error, module, {containers.data(), containers.size()}, entries(module), {"", 0}, false);
  return error || LLVMWriteBitcodeToFile(module, argv[1]);
}
