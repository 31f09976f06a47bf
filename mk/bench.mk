# make bench                runs the benchmarks here; BENCH='--suites overhead' goes to bench/run
# make bench DEVICE=host    the same on the x86_64 host device, with no GPU
# make bench-kit            builds build/bench-kit, which runs anywhere without a compiler or network
# make bench-packs          writes build/llvm-N.tar.xz, LLVM's runtimes, to unpack beside a kit
# make bench-chart          draws docs/performance.svg from the figures in $(BENCH_TSV)
#
# BENCH_COMPILERS=19 builds less. bench/README.md has the method.

DEVICE ?= gpu
GPU_ARCH ?= sm_90
BENCH_COMPILERS ?= 19 22 16
BENCH_TSV ?= build/bench.tsv

KIT := build/bench-kit
KIT_WORK := build/bench-work
KIT_TOOLCHAIN = $(shell scripts/toolchain)
KIT_FLAGS = -O2 -s -Wall
KIT_FLAGS_gpu := -DBENCH_GPU
KIT_SUITES := overhead shapes transfers mappings neighbour
KIT_FOLDERS := $(BENCH_COMPILERS:%=$(KIT)/$(DEVICE)/%)
KIT_PROGRAMS := $(foreach folder,$(KIT_FOLDERS),$(KIT_SUITES:%=$(folder)/%))
# These have kernels of their own, and one compiler builds them.
KIT_ONCE := $(addprefix $(KIT)/gpu/19/,floor empty library)
KIT_ONCE += $(foreach compiler,19 22,$(KIT)/gpu/$(compiler)/surroundings)
# Only 22 has flang and a GPU libc.
KIT_ONCE += $(KIT)/$(DEVICE)/22/fortran $(KIT)/gpu/22/printf
KIT_EMBEDS := -std=gnu23 --embed-dir=$(KIT_WORK)
KIT_FILES := $(KIT_PROGRAMS) $(KIT_PROGRAMS:%=%.cases) $(KIT_FOLDERS:%=%/startup.cases) \
	$(BENCH_COMPILERS:%=$(KIT)/libomp-%/libomp.so) $(KIT)/lib/spin_context.so \
	$(KIT)/run $(KIT)/figures.awk $(KIT)/report.awk \
	$(filter $(KIT_FOLDERS:%=%/%),$(KIT_ONCE) $(KIT_ONCE:%=%.cases))

# For a target in $(KIT)/DEVICE/COMPILER/.
kit_device = $(notdir $(patsubst %/,%,$(dir $(@D))))
kit_compile = GPU_ARCH=$(GPU_ARCH) scripts/ompcc $(notdir $(@D)) $(kit_device) $(KIT_FLAGS) $(KIT_FLAGS_$(kit_device))
# Lists the names in a source's table of cases.
kit_list = grep -o '{"[a-z0-9_]*",' | cut -d'"' -f2

.PHONY: bench bench-kit bench-programs bench-packs bench-chart bench-toolchain

bench: bench-kit
	$(KIT)/run --device $(DEVICE) --llvm $(KIT_TOOLCHAIN) --tsv $(BENCH_TSV) $(BENCH)

bench-kit: bench-programs build
	rm -rf $(KIT)/oxload
	mkdir -p $(KIT)/oxload/lib
	cp -RP $(STAGE)/lib/oxload $(KIT)/oxload/lib

bench-programs: $(KIT_FILES)

bench-packs: $(BENCH_COMPILERS:%=build/llvm-%.tar.xz)

bench-chart:
	awk -f bench/figures.awk -f bench/chart.awk $(BENCH_TSV) >build/performance.svg
	mv build/performance.svg docs/performance.svg

bench-toolchain:
	@scripts/toolchain $(BENCH_COMPILERS) $(if $(filter gpu,$(DEVICE)),cuda) \
		$(if $(filter 22,$(BENCH_COMPILERS)),flang $(if $(filter gpu,$(DEVICE)),gpu-libc)) >/dev/null

# Whatever depends on this is built again when GPU_ARCH changes.
$(KIT_WORK)/$(GPU_ARCH).arch: | bench-toolchain
	rm -f $(KIT_WORK)/*.arch
	install -D -m 644 /dev/null $@

define kit_rules # folder, start-up programs
$1/%: bench/%.c bench/harness.h bench/offload.h scripts/ompcc $(KIT_WORK)/$(GPU_ARCH).arch | bench-toolchain
	@mkdir -p $1
	$$(kit_compile) $$< -o $$@

$1/%.cases: bench/%.c $1/%
	$$(kit_compile) -w -E --offload-host-only $$< | $$(kit_list) >$$@

$(2:%=$1/%): $1/%: $(KIT_WORK)/%/main.c scripts/ompcc
	@mkdir -p $1
	$$(kit_compile) $$(<D)/*.c -o $$@

$1/startup.cases: $(2:%=$1/%)
	printf '%s\n' $2 >$$@
endef

# 5,000 kernels take over a minute to compile, so one compiler does it.
$(foreach folder,$(KIT_FOLDERS),$(eval $(call kit_rules,$(folder),one_region $(if $(filter %/19,$(folder)),many_kernels))))

# Link-time optimisation is far from linear in the number of kernels.
$(KIT)/gpu/19/many_kernels: private KIT_FLAGS += -fno-offload-lto \
	--libomptarget-nvptx-bc-path=$(KIT_TOOLCHAIN)/llvm-19/libomptarget-nvptx-$(GPU_ARCH).bc

$(KIT_WORK)/one_region/main.c: KERNELS := -v kernels=1 -v used=1
$(KIT_WORK)/many_kernels/main.c: KERNELS := -v kernels=5000 -v used=10
$(KIT_WORK)/%/main.c: bench/kernels.awk $(KIT_WORK)/$(GPU_ARCH).arch
	rm -rf $(@D)
	mkdir $(@D)
	awk $(KERNELS) -v folder=$(@D) -f $<

$(KIT_WORK)/floor_kernels.cubin: bench/floor_kernels.c bench/floor_kernels.h $(KIT_WORK)/$(GPU_ARCH).arch
	clang-19 --target=nvptx64-nvidia-cuda -march=$(GPU_ARCH) --cuda-feature=+ptx80 -O2 -S $< -o $(@:.cubin=.ptx)
	$(KIT_TOOLCHAIN)/cuda/bin/ptxas -arch=$(GPU_ARCH) $(@:.cubin=.ptx) -o $@

# Links against a stand-in that has the driver's name and the functions that the program calls.
$(KIT)/gpu/19/floor: bench/floor.c bench/harness.h $(KIT_WORK)/floor_kernels.cubin
	@mkdir -p $(@D)
	clang-19 $(KIT_EMBEDS) -O2 -Wall -Wextra -fopenmp -isystem $(KIT_TOOLCHAIN)/cuda/include \
		-isystem $(KIT_TOOLCHAIN)/llvm-19/include -c $< -o $(KIT_WORK)/floor.o
	nm -u $(KIT_WORK)/floor.o | sed -n 's/.* \(cu.*\)/void \1(void) {}/p' | \
		$(CC) -shared -x c - -Wl,-soname,libcuda.so.1 -o $(KIT_WORK)/libcuda.so
	$(CC) -s $(KIT_WORK)/floor.o $(KIT_WORK)/libcuda.so $(KIT_TOOLCHAIN)/libomp-19/libomp.so.5 -o $@

$(KIT)/gpu/19/library: bench/library.c bench/harness.h $(KIT_WORK)/floor_kernels.cubin $(STAGE)/lib/liboxload.a $(STAGE)/include/oxload.h
	@mkdir -p $(@D)
	clang-19 $(KIT_EMBEDS) $(KIT_FLAGS) -Wextra -I$(STAGE)/include $< $(STAGE)/lib/liboxload.a -o $@

$(KIT)/gpu/19/floor.cases $(KIT)/gpu/19/library.cases: $(KIT)/gpu/19/%.cases: bench/%.c $(KIT)/gpu/19/%
	<$< $(kit_list) >$@

$(KIT)/gpu/19/empty: private KIT_FLAGS += $(KIT_EMBEDS)
$(KIT)/gpu/19/empty: $(KIT_WORK)/floor_kernels.cubin
$(KIT)/gpu/19/empty.cases: $(KIT)/gpu/19/empty
	echo empty >$@

$(foreach compiler,19 22,$(KIT)/gpu/$(compiler)/surroundings.cases): %.cases: bench/surroundings.c %
	sed -n 's/^ *show("\([a-z0-9_]*\)".*/\1/p' $< >$@

$(KIT)/gpu/22/printf: private KIT_FLAGS += --gpu-libc -foffload-lto

$(KIT)/$(DEVICE)/22/fortran: private KIT_FLAGS = -O2 -Wl,-s
$(KIT)/$(DEVICE)/22/fortran: bench/fortran.f90 scripts/ompcc $(KIT_WORK)/$(GPU_ARCH).arch | bench-toolchain
	@mkdir -p $(@D)
	$(kit_compile) $< -o $@

$(KIT)/$(DEVICE)/22/fortran.cases: bench/fortran.f90 $(KIT)/$(DEVICE)/22/fortran
	sed -n 's/^ *call time("\([a-z0-9_]*\)".*/\1/p' $< >$@

# LLVM's libomptarget opens the short name, and libomp refuses to start beside a second copy.
$(KIT)/libomp-%/libomp.so: | bench-toolchain
	install -D $(KIT_TOOLCHAIN)/libomp-$*/libomp.so.5 $@.5
	ln -s libomp.so.5 $@

$(KIT)/lib/spin_context.so: bench/spin_context.c
	@mkdir -p $(@D)
	$(CC) -O2 -s -shared -fPIC $< -o $@ -ldl

$(KIT)/run $(KIT)/figures.awk $(KIT)/report.awk: $(KIT)/%: bench/%
	@mkdir -p $(@D)
	cp $< $@

build/llvm-%.tar.xz: bench/pack | bench-toolchain
	@mkdir -p $(@D)
	bench/pack $(KIT_TOOLCHAIN)/llvm-$* $@
