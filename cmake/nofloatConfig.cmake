# What find_package(nofloat) reads: the libraries, and nofloat_embed_model.
include(${CMAKE_CURRENT_LIST_DIR}/nofloatTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/embed_model.cmake)
