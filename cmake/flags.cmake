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

# Some distributions turn the stack protector on, and it calls the C library.
set(core_flags ${product_flags} -ffreestanding -fno-exceptions -fno-rtti -fno-stack-protector)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set_source_files_properties(simd/x86/avx2.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mbmi2")
  set_source_files_properties(simd/x86/avx_vnni.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mbmi2;-mavxvnni")
  set_source_files_properties(simd/x86/avx512_vnni.cpp PROPERTIES COMPILE_OPTIONS
    "-mbmi2;-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl;-mavx512vnni")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64|ARM64")
  # GCC's first scheduling pass moves a tile's loads so early that its sums no longer fit the registers.
  set_source_files_properties(simd/arm/neon.cpp simd/arm/neon_dot.cpp PROPERTIES COMPILE_OPTIONS
    $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  set_property(SOURCE simd/arm/neon_dot.cpp APPEND PROPERTY COMPILE_OPTIONS -march=armv8.2-a+dotprod)
  # Firmware is often built by a compiler for Linux, so __linux__ does not show that there is a kernel to ask.
  if(CMAKE_SYSTEM_NAME MATCHES "Linux|Android" AND NOT NOFLOAT_FREESTANDING)
    set_source_files_properties(simd/cpu.cpp PROPERTIES COMPILE_DEFINITIONS NF_LINUX_PROCESS)
  endif()
endif()
