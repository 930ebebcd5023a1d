# A user's C project, which finds an installed nofloat or, given REPOSITORY and COMMIT, fetches it.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C)
enable_testing()
set(CMAKE_C_STANDARD 99)

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(nofloat GIT_REPOSITORY ${REPOSITORY} GIT_TAG ${COMMIT})
  FetchContent_MakeAvailable(nofloat)
else()
  find_package(nofloat 0.1 REQUIRED)  # as a project that was written for the first release does
endif()

if(MODEL)
  add_executable(embedded embedded.c)
  target_link_libraries(embedded PRIVATE nofloat::nofloat)
  nofloat_embed_model(embedded story ${MODEL} CONTEXT 32)
endif()

add_executable(with_static main.c)
target_link_libraries(with_static PRIVATE nofloat::nofloat)
add_executable(with_shared main.c)
target_link_libraries(with_shared PRIVATE nofloat::shared)
