# cmake/flags.cmake: how the product is compiled. None of these flags reaches a program that links it.

set(product_flags -ffunction-sections -fdata-sections)  # so that a linker can drop what is not used

# Left alone, Clang turns some integer shifts into float conversions, on the targets for which it has this flag.
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-mno-implicit-float NOFLOAT_HAS_NO_IMPLICIT_FLOAT)
if(NOFLOAT_HAS_NO_IMPLICIT_FLOAT)
  list(APPEND product_flags -mno-implicit-float)
endif()

if(NOT NOFLOAT_FREESTANDING)
  # The same objects serve the program and both libraries. Hiding their names needs machine code, hence no LTO, and
  # names that are not bound as unique.
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
  list(APPEND product_flags -fvisibility=hidden -fno-lto $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
endif()

# A run spends its time in the core. Above it, -O2 shortens the build and the code.
set(hosted_flags ${product_flags} $<$<CONFIG:Release>:-O2>)

# Some distributions turn the stack protector on, and it calls the C library.
set(core_flags ${product_flags} -ffreestanding -fno-exceptions -fno-rtti -fno-stack-protector)

# The build type Debug is for a parent project's own code. Unoptimised kernels would take ten times as long.
if(NOT PROJECT_IS_TOP_LEVEL)
  list(APPEND core_flags $<$<CONFIG:Debug>:-O2>)
endif()

# GCC copies 64-bit integers through the registers of Arm's FPU, which firmware may have left off.
include(CheckCXXSourceCompiles)
if(NOFLOAT_FREESTANDING AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  check_cxx_source_compiles("#if !defined(__arm__) || defined(__ARM_NEON)\n#error\n#endif\nint main() {}" NOFLOAT_IS_SCALAR_ARM)
endif()
set(no_fpu_flags "")
if(NOFLOAT_IS_SCALAR_ARM)
  set(no_fpu_flags -mgeneral-regs-only)
endif()

# Compiles a vector set's file with the flags that follow it, in units that simd/vector_set.h describes. Adds the
# generated ones to `product_units`.
function(nofloat_vector_set source)
  cmake_path(GET source STEM name)
  set(headers floats scaled affine group16)
  set(lists FloatTypes ScaledTypes AffineTypes Group16Types)
  foreach(header list IN ZIP_LISTS headers lists)
    set(unit ${PROJECT_BINARY_DIR}/products/${name}_${header}.cpp)
    file(CONFIGURE OUTPUT ${unit} CONTENT
      "#define NF_PRODUCT_TYPES ${list}\n#include \"gguf/blocks/${header}.h\"\n#include \"${source}\"\n")
    set_source_files_properties(${unit} PROPERTIES COMPILE_OPTIONS "${ARGN}")
    list(APPEND product_units ${unit})
  endforeach()
  set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "${ARGN}" COMPILE_DEFINITIONS NF_PRODUCTS_APART)
  return(PROPAGATE product_units)
endfunction()

set(product_units "")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  nofloat_vector_set(simd/x86/sse41.cpp -msse4.1)
  nofloat_vector_set(simd/x86/avx2.cpp -mavx2 -mbmi2)
  nofloat_vector_set(simd/x86/avx_vnni.cpp -mavx2 -mbmi2 -mavxvnni)
  nofloat_vector_set(simd/x86/avx512_vnni.cpp -mbmi2 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm|ARM64)")
  # GCC's first scheduling pass moves a tile's loads so early that its accumulators no longer fit the registers.
  set(late_scheduling $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  set(process "")
  # Firmware is often built by a compiler for Linux, so __linux__ does not show that there is an OS to ask about the CPU.
  if(CMAKE_SYSTEM_NAME MATCHES "Linux|Android" AND NOT NOFLOAT_FREESTANDING)
    set(process NF_LINUX_PROCESS)
    add_compile_definitions(${process})
  endif()
  include(CheckCXXSymbolExists)
  block()
    list(TRANSFORM process PREPEND -D OUTPUT_VARIABLE CMAKE_REQUIRED_DEFINITIONS)
    check_cxx_symbol_exists(NF_NEON ${PROJECT_SOURCE_DIR}/simd/cpu.h NOFLOAT_HAS_NEON_SETS)
  endblock()
  if(NOFLOAT_HAS_NEON_SETS AND CMAKE_SIZEOF_VOID_P EQUAL 8)
    nofloat_vector_set(simd/arm/neon.cpp ${late_scheduling})
    nofloat_vector_set(simd/arm/neon_dot.cpp ${late_scheduling} -march=armv8.2-a+dotprod)
    nofloat_vector_set(simd/arm/neon_i8mm.cpp ${late_scheduling} -march=armv8.2-a+dotprod+i8mm)
  elseif(NOFLOAT_HAS_NEON_SETS)
    nofloat_vector_set(simd/arm/neon.cpp ${late_scheduling} -mfpu=neon)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "wasm")
  nofloat_vector_set(simd/wasm/simd128.cpp)
endif()
