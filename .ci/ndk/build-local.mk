# The test NDK's build system. It reads an Application.mk and an Android.mk for one ABI, and keeps
# the rules of r27 that a caller can trip over: what NDK_PROJECT_PATH=null requires, 4 KB pages by
# default, stripped copies in NDK_LIBS_OUT, refusing undefined modules, and not noticing new flags.
NDK_ROOT := $(abspath $(dir $(lastword $(MAKEFILE_LIST)))/../..)
bin := $(NDK_ROOT)/toolchains/llvm/prebuilt/linux-x86_64/bin
abort = $(info Android NDK: $1)$(error Android NDK: Aborting)
my-dir = $(patsubst %/,%,$(dir $(lastword $(MAKEFILE_LIST))))
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:

$(if $(filter null,$(NDK_PROJECT_PATH)),,$(call abort,The test NDK needs NDK_PROJECT_PATH=null))
include $(NDK_APPLICATION_MK)
$(foreach name,APP_BUILD_SCRIPT NDK_OUT NDK_LIBS_OUT,\
  $(if $($(name)),,$(call abort,NDK_PROJECT_PATH==null. Please explicitly set $(name))))
$(if $(wildcard $(APP_BUILD_SCRIPT)),,$(call abort,APP_BUILD_SCRIPT points to an unknown file))

TARGET_ARCH_ABI := $(APP_ABI)
cpu := $(if $(filter arm64-v8a,$(APP_ABI)),aarch64,$(filter x86_64,$(APP_ABI)))
$(if $(and $(cpu),$(filter 1,$(words $(APP_ABI)))),,$(call abort,Unknown ABI(s): $(APP_ABI)))
runtimes := $(bin)/../sysroot/usr/lib/$(cpu)-linux-android
level := $(patsubst android-%,%,$(APP_PLATFORM))
ifeq ($(wildcard $(runtimes)/$(level)/libc.so),)
  $(info Android NDK: $(APP_PLATFORM) is unsupported. Using minimum supported version android-21.)
  level := 21
endif
APP_STL ?= system
APP_OPTIM ?= $(if $(filter 1,$(NDK_DEBUG)),debug,release)
$(if $(filter system none c++_static c++_shared,$(APP_STL)),,\
  $(call abort,APP_STL $(APP_STL) is no longer supported))

target := --target=$(cpu)-none-linux-android$(level)
compile := $(target) -g -fPIC -DANDROID $(if $(filter debug,$(APP_OPTIM)),-O0,-O2 -DNDEBUG)
link := $(target) -Wl,--no-undefined -Wl,--fatal-warnings -Qunused-arguments
link += $(if $(filter true,$(APP_SUPPORT_FLEXIBLE_PAGE_SIZES)),-z max-page-size=16384)
link += $(if $(filter c++_%,$(APP_STL)),$(if $(filter %static,$(APP_STL)),-static-libstdc++),-nostdlib++)
objects := $(NDK_OUT)/local/$(APP_ABI)
installed := $(NDK_LIBS_OUT)/$(APP_ABI)

# Reading the modules. Each `include $(BUILD_...)` keeps the LOCAL_ variables as MODULE.NAME.
exported := C_INCLUDES CFLAGS LDLIBS SHARED_LIBRARIES STATIC_LIBRARIES
locals := SRC_FILES CPPFLAGS LDFLAGS $(exported) $(exported:%=EXPORT_%)
kinds := BUILD_SHARED_LIBRARY BUILD_STATIC_LIBRARY BUILD_EXECUTABLE
kinds += PREBUILT_SHARED_LIBRARY PREBUILT_STATIC_LIBRARY
$(foreach name,CLEAR_VARS $(kinds),$(eval $(name) := $(NDK_ROOT)/build/core/$(name).mk))
CLEAR_VARS.action = $(foreach name,MODULE $(locals),$(eval LOCAL_$(name) :=))
$(foreach kind,$(kinds),$(eval $(kind).action = $$(call declare,$$(LOCAL_MODULE:lib%=%),$(kind))))
declare = $(if $($1.kind),$(call abort,Trying to define local module '$1' twice))\
  $(foreach name,PATH $(locals),$(eval $1.$(name) := $$(LOCAL_$(name))))\
  $(eval $1.kind := $2)$(eval modules += $1)$(if $(importing),,$(eval own += $1))

import-paths := $(subst :, ,$(NDK_MODULE_PATH)) $(NDK_GRADLE_INJECTED_IMPORT_PATH)
import-module = $(if $(filter $1,$(imported)),,$(call import,$(strip $1),$(importing)))
import = $(eval imported += $1)$(eval importing := yes)\
  $(eval include $(or $(firstword $(wildcard $(import-paths:%=%/$1/Android.mk))),\
    $(call abort,Cannot find module with tag '$1' in import path)))$(eval importing := $2)

include $(APP_BUILD_SCRIPT)

# What a module uses: the libraries that it names, and those that these name or export.
named = $(patsubst lib%,%,$($1.$2STATIC_LIBRARIES) $($1.$2SHARED_LIBRARIES))
used = $(foreach each,$(call named,$1) $(call named,$1,$2),$(each) $(call used,$(each),EXPORT_))
setting = $($1.$2) $(foreach each,$(call used,$1),$($(each).EXPORT_$2))
sources = $(foreach each,$($1.SRC_FILES),$(if $(filter /%,$(each)),,$($1.PATH)/)$(each))
object = $(objects)/objs/$1/$(notdir $2).o
product = $(objects)/$(strip $(if $(filter PREBUILT_%,$($1.kind)),$(notdir $($1.SRC_FILES)),\
  $(if $(filter %EXECUTABLE,$($1.kind)),$1,lib$1$(if $(findstring SHARED,$($1.kind)),.so,.a))))

define object-rule
$(call object,$1,$2): $2
	@mkdir -p $$(@D) && echo "[$(APP_ABI)] Compile : $1 <= $$(<F)"
	@$(NDK_CCACHE) $(bin)/clang -MMD -MP $(compile) \
	  $(addprefix -I,$(call setting,$1,C_INCLUDES) $($1.PATH)) $(call setting,$1,CFLAGS) \
	  $(APP_CFLAGS) $(if $(filter %.cpp,$2),$($1.CPPFLAGS) $(APP_CPPFLAGS)) -c $$< -o $$@
$(call product,$1): $(call object,$1,$2)
-include $(patsubst %.o,%.d,$(call object,$1,$2))
endef

define module-rule
.PHONY: $1
$1: $(call product,$1)
ifneq ($(filter PREBUILT_%,$($1.kind)),)
$$(if $(wildcard $(call sources,$1)),,$$(call abort,$1: LOCAL_SRC_FILES points to a missing file))
$(call product,$1): $(call sources,$1)
	@mkdir -p $$(@D) && cp $$< $$@
else ifeq ($($1.kind),BUILD_STATIC_LIBRARY)
$(call product,$1):
	@mkdir -p $$(@D) && rm -f $$@ && $(bin)/llvm-ar crsD $$@ $$^
else
$(call product,$1): $(foreach each,$(call used,$1),$(call product,$(each)))
	@$(bin)/clang++ $$(filter %.o,$$^) $$(filter-out %.o,$$^) $(link) $(APP_LDFLAGS) $($1.LDFLAGS) \
	  $(call setting,$1,LDLIBS) $(if $(findstring SHARED,$($1.kind)),-shared -Xlinker -soname=$$(@F)) -o $$@
endif
endef

wanted := $(sort $(foreach module,$(or $(APP_MODULES:lib%=%),$(own)),$(module) $(call used,$(module))))
undefined := $(filter-out $(modules),$(wanted))
$(if $(undefined),$(call abort,Module $(own) depends on undefined modules: $(undefined)))
$(foreach module,$(wanted),$(eval $(call module-rule,$(module)))\
  $(if $(filter BUILD_%,$($(module).kind)),$(foreach source,$(call sources,$(module)),\
    $(eval $(call object-rule,$(module),$(source))))))

.PHONY: all
all: $(patsubst $(objects)/%,$(installed)/%,$(filter-out %.a,$(foreach m,$(wanted),$(call product,$m))))
all: $(if $(filter c++_shared,$(APP_STL)),$(installed)/libc++_shared.so)
$(installed)/libc++_shared.so: $(runtimes)/libc++_shared.so
	@mkdir -p $(@D) && cp $< $@
$(installed)/%: $(objects)/%
	@mkdir -p $(@D) && $(bin)/llvm-strip --strip-unneeded $< -o $@
