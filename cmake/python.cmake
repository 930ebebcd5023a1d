# cmake/python.cmake: what a wheel holds beside python/nofloat. scikit-build-core installs this component alone.

# A wheel has no symbolic links, so the library goes in under one name, and the program twice: the package runs its own
# copy, wherever the installer has put the one for the PATH.
set(for_wheel COMPONENT python EXCLUDE_FROM_ALL)
install(PROGRAMS $<TARGET_FILE:nofloat_shared> DESTINATION nofloat RENAME libnofloat${CMAKE_SHARED_LIBRARY_SUFFIX} ${for_wheel})
install(TARGETS nofloat_cli DESTINATION nofloat ${for_wheel})
install(TARGETS nofloat_cli DESTINATION ${SKBUILD_SCRIPTS_DIR} ${for_wheel})
