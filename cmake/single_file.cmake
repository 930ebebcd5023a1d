# cmake/single_file.cmake: the core as nofloat.cpp and nofloat.h, in single_file/ of the build, for other build systems.
set(single_file_folder ${PROJECT_BINARY_DIR}/single_file)
configure_file(runtime/nofloat.h ${single_file_folder}/nofloat.h COPYONLY)

list(TRANSFORM core_folders APPEND /*.h OUTPUT_VARIABLE header_patterns)
list(TRANSFORM core_folders APPEND /*.cpp OUTPUT_VARIABLE source_patterns)
file(GLOB_RECURSE core_files RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS ${header_patterns} ${source_patterns})
list(FILTER core_files EXCLUDE REGEX "_test\\.cpp$|^simd/(x86/|wasm/|arm/neon)")
set(scalar_sources ${core_files})
list(FILTER scalar_sources INCLUDE REGEX "\\.cpp$")

add_custom_command(OUTPUT ${single_file_folder}/nofloat.cpp DEPENDS ${core_files} cmake/amalgamate.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DSOURCES=${scalar_sources}"
          -DOUTPUT=${single_file_folder}/nofloat.cpp -P ${PROJECT_SOURCE_DIR}/cmake/amalgamate.cmake)
add_custom_target(nofloat_single_file ALL DEPENDS ${single_file_folder}/nofloat.cpp)
