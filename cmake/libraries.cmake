# cmake/libraries.cmake: libnofloat, as the targets nofloat::nofloat (static) and nofloat::shared.

# The header gets a folder to itself, so that users do not see the private ones beside it.
configure_file(runtime/nofloat.h include/nofloat.h COPYONLY)
file(STRINGS runtime/nofloat.h api_functions REGEX "^[a-z][^(]* nf_[a-z0-9_]+\\(")
string(REGEX MATCHALL "nf_[a-z0-9_]+\\(" api_functions "${api_functions}")
string(REPLACE "(" "" api_functions "${api_functions}")

function(nofloat_library target type alias)
  add_library(${target} ${type} ${ARGN})
  add_library(nofloat::${alias} ALIAS ${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME nofloat EXPORT_NAME ${alias} LINKER_LANGUAGE C)
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
  target_link_libraries(${target} PRIVATE ${runtime_libraries})
  list(APPEND public_libraries ${target})
  return(PROPAGATE public_libraries)
endfunction()

set(public_libraries "")
set(runtime_libraries "")
if(NOFLOAT_FREESTANDING)
  nofloat_library(nofloat_static STATIC nofloat $<TARGET_OBJECTS:nofloat_core>)
  return()
endif()

# What a C compiler does not link by itself.
set(runtime_libraries ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(REMOVE_ITEM runtime_libraries ${CMAKE_C_IMPLICIT_LINK_LIBRARIES})
list(REMOVE_DUPLICATES runtime_libraries)
list(TRANSFORM runtime_libraries PREPEND -l REGEX "^[^-/]")
list(APPEND runtime_libraries ${CMAKE_THREAD_LIBS_INIT})

if(CMAKE_EXECUTABLE_FORMAT STREQUAL ELF)
  # One object of all that the API reaches, in which every other name is local. Without its section groups, no linker
  # can swap our copy of an inline function for the user's.
  list(TRANSFORM api_functions PREPEND LINKER:-u, OUTPUT_VARIABLE roots)
  add_executable(nofloat_merged $<TARGET_OBJECTS:nofloat_core>)
  set_target_properties(nofloat_merged PROPERTIES LINK_OPTIONS "-r;-nostdlib;-fno-sanitize=all;${roots}")
  target_link_libraries(nofloat_merged PRIVATE nofloat_hosted)
  set(objects ${PROJECT_BINARY_DIR}/nofloat$<CONFIG>.o)
  add_custom_command(OUTPUT ${objects} DEPENDS nofloat_merged VERBATIM
    COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=nf_* --remove-section=.group
            $<TARGET_FILE:nofloat_merged> ${objects})
else()
  set(objects $<TARGET_OBJECTS:nofloat_core> $<FILTER:$<TARGET_OBJECTS:nofloat_hosted>,EXCLUDE,cmake_pch>)
endif()

nofloat_library(nofloat_static STATIC nofloat ${objects})
nofloat_library(nofloat_shared SHARED shared ${objects})
add_dependencies(nofloat_shared nofloat_static)  # or both would make the object at once
set_target_properties(nofloat_shared PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
if(WIN32)
  list(JOIN api_functions "\n" exports)
  file(CONFIGURE OUTPUT nofloat.def CONTENT "EXPORTS\n${exports}\n")
  target_sources(nofloat_shared PRIVATE ${PROJECT_BINARY_DIR}/nofloat.def)
  target_link_libraries(nofloat_shared PRIVATE ws2_32)
elseif(APPLE)
  target_link_options(nofloat_shared PRIVATE LINKER:-dead_strip)
else()
  target_link_options(nofloat_shared PRIVATE LINKER:--gc-sections)
endif()
