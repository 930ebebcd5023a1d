# examples/CMakeLists.txt: the examples. This folder also builds alone, against an installed nofloat.
cmake_minimum_required(VERSION 3.25)
project(nofloat_examples LANGUAGES C CXX)
if(PROJECT_IS_TOP_LEVEL)
  find_package(nofloat REQUIRED)
endif()

add_executable(static_arena static_arena.c)
target_link_libraries(static_arena PRIVATE nofloat::nofloat)

add_executable(desktop desktop.cpp)
target_link_libraries(desktop PRIVATE nofloat::shared)

add_executable(semantic_search semantic_search.cpp)
target_compile_features(semantic_search PRIVATE cxx_std_17)
target_link_libraries(semantic_search PRIVATE nofloat::shared)

add_executable(many_prompts many_prompts.c)
target_link_libraries(many_prompts PRIVATE nofloat::shared)
