whatis("Name: oxload")
whatis("Version: @VERSION@")
whatis("Description: a GPU offload runtime for OpenMP programs")
help([[Put `oxload run` in front of a program that clang or flang built for offloading.]])

-- The tree can be moved, so the prefix comes from this file's own place in it.
local prefix = myFileName():match("^(.*)/share/modulefiles/oxload/[^/]*$")
if not prefix then
  LmodError("add oxload's own share/modulefiles with `module use`, rather than copying this file")
end

prepend_path("PATH", pathJoin(prefix, "bin"))
prepend_path("MANPATH", pathJoin(prefix, "share/man"))
prepend_path("PKG_CONFIG_PATH", pathJoin(prefix, "lib/pkgconfig"))
prepend_path("CMAKE_PREFIX_PATH", prefix)
