// What bindgen reads. cuda-sys/generator/symbols.rs says which parts of it are kept.
#include <cuda.h>
