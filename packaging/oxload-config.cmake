# find_package(oxload) defines oxload::openmp. Clang links an offload program with -lomptarget;
# this target makes it find oxload under that name, at link time and at run time.

get_filename_component(_oxload_folder "${CMAKE_CURRENT_LIST_DIR}/../../oxload" ABSOLUTE)
if(NOT TARGET oxload::openmp)
  add_library(oxload::openmp INTERFACE IMPORTED)
  target_link_directories(oxload::openmp INTERFACE "${_oxload_folder}")
  target_link_options(oxload::openmp INTERFACE "LINKER:-rpath,${_oxload_folder}")
endif()
unset(_oxload_folder)
