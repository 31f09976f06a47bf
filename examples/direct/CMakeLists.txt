# Links the heat example against oxload, so that it runs with no `oxload run` in front of it.
cmake_minimum_required(VERSION 3.13)
project(heat C)

set(OFFLOAD "--offload-arch=sm_90" CACHE STRING "The flags that pick the device")
find_package(oxload REQUIRED)

add_executable(heat ../heat/heat.c)
target_compile_options(heat PRIVATE -O2 -fopenmp ${OFFLOAD})
target_link_options(heat PRIVATE -O2 -fopenmp ${OFFLOAD})
target_link_libraries(heat PRIVATE oxload::openmp m)
