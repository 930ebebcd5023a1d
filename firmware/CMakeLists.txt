# firmware/CMakeLists.txt: programs for an emulated board, and their tests.
if(NOFLOAT_BOARD STREQUAL wasm)
  add_executable(nofloat_wasm memory.c)
  set_target_properties(nofloat_wasm PROPERTIES OUTPUT_NAME nofloat SUFFIX .wasm)
  target_compile_options(nofloat_wasm PRIVATE -ffreestanding)
  list(TRANSFORM api_functions PREPEND LINKER:--export-if-defined= OUTPUT_VARIABLE exports)
  execute_process(COMMAND ${CMAKE_C_COMPILER} --target=wasm32-wasi -print-libgcc-file-name
                  OUTPUT_VARIABLE builtins OUTPUT_STRIP_TRAILING_WHITESPACE)
  target_link_options(nofloat_wasm PRIVATE -nostdlib ${exports}
                      LINKER:--no-entry,--stack-first,--export=__heap_base,--export-table,--growable-table)
  target_link_libraries(nofloat_wasm PRIVATE $<TARGET_OBJECTS:nofloat_core> ${builtins})
  add_dependencies(nofloat_wasm nofloat_core)
  add_custom_target(firmware_selftest DEPENDS nofloat_wasm)
  return()
endif()

set(flash_start 0)
set(ram_start 0x20000000)
if(NOFLOAT_BOARD STREQUAL mps2)
  set(emulator qemu-system-arm -M mps2-an385 -semihosting -icount shift=0)
elseif(NOFLOAT_BOARD STREQUAL mps2-m4)
  set(emulator qemu-system-arm -M mps2-an386 -semihosting -icount shift=0)
elseif(NOFLOAT_BOARD STREQUAL microbit)
  set(emulator qemu-system-arm -M microbit -semihosting -global nrf51-soc.sram-size=0x40000
               -global nrf51-soc.flash-size=0x100000)
elseif(NOFLOAT_BOARD STREQUAL virt)
  set(emulator qemu-system-riscv32 -M virt -bios none)
  set(flash_start 0x80000000)
  set(ram_start 0x80400000)
else()
  message(FATAL_ERROR "NOFLOAT_BOARD is mps2, mps2-m4, microbit, virt or wasm")
endif()
list(JOIN emulator " " emulator)
file(CONFIGURE OUTPUT emulate.sh CONTENT "exec ${emulator} -display none -monitor none -serial stdio -kernel \"$1\"\n")
set(emulate sh ${CMAKE_CURRENT_BINARY_DIR}/emulate.sh)

add_compile_options(-ffreestanding -ffunction-sections -fdata-sections $<$<COMPILE_LANGUAGE:C>:${no_fpu_flags}>)
string(REGEX REPLACE "-.*" "" board ${NOFLOAT_BOARD})
add_library(firmware_board OBJECT start.c memory.c console.c boards/${board}.c)
target_link_libraries(firmware_board PUBLIC nofloat::nofloat)

function(add_firmware name source flash_bytes ram_bytes)
  add_executable(firmware_${name} ${source})
  set_target_properties(firmware_${name} PROPERTIES OUTPUT_NAME ${name}.elf LINK_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/board.ld)
  foreach(symbol flash_start flash_bytes ram_start ram_bytes)
    target_link_options(firmware_${name} PRIVATE LINKER:--defsym=${symbol}=${${symbol}})
  endforeach()
  target_link_options(firmware_${name} PRIVATE -nostdlib LINKER:--gc-sections,-T,${CMAKE_CURRENT_LIST_DIR}/board.ld)
  target_link_libraries(firmware_${name} PRIVATE firmware_board nofloat::nofloat gcc)
endfunction()

add_firmware(selftest selftest.c 1M 256K)

# This test, and those against float, call the core's C++, which the single file hides.
if(NOT core_is_one_file)
  add_firmware(products products_test.cpp 1M 256K)
  target_compile_options(firmware_products PRIVATE -Os -fno-exceptions ${no_fpu_flags})
  add_test(NAME products COMMAND ${emulate} $<TARGET_FILE:firmware_products>)
  set_tests_properties(products PROPERTIES LABELS firmware
                       PASS_REGULAR_EXPRESSION "kernels: $<IF:$<STREQUAL:${NOFLOAT_BOARD},mps2-m4>,dsp,portable>")
endif()

find_program(NOFLOAT_PROGRAM nofloat PATHS ${PROJECT_SOURCE_DIR}/build/test ${PROJECT_SOURCE_DIR}/build)
if(NOT NOFLOAT_PROGRAM)
  message(STATUS "Skipped the story firmware: set NOFLOAT_PROGRAM to the host's nofloat")
  return()
endif()

set(floats $ENV{NOFLOAT_TEST_DATA}/stories260K.gguf)
set(story ${CMAKE_CURRENT_BINARY_DIR}/story.gguf)
if(NOT EXISTS ${floats})
  message(STATUS "NOFLOAT_TEST_DATA has no stories260K.gguf, so the firmware gets random weights of its shape")
  set(floats ${CMAKE_CURRENT_BINARY_DIR}/seeded.gguf)
  execute_process(COMMAND ${NOFLOAT_PROGRAM} seed -o ${floats} --type f32 --arch llama --outliers none --layers 5
    --width 64 --hidden 172 --heads 8 --kv-heads 4 --head-size 8 --vocabulary 512 --context 2048 --separate-head
    ERROR_QUIET COMMAND_ERROR_IS_FATAL ANY)
endif()
execute_process(COMMAND ${NOFLOAT_PROGRAM} convert ${floats} -o ${story} --type q8_0 ERROR_QUIET COMMAND_ERROR_IS_FATAL ANY)

# The guide's limits on code and stack are for a Cortex-M3 with only what the story needs.
set(guide "")
if(NOFLOAT_BOARD STREQUAL mps2 AND NOFLOAT_TENSOR_TYPES)
  set(guide ${PROJECT_SOURCE_DIR}/docs/porting.md)
endif()
set(flash_bytes $<IF:$<BOOL:${guide}>,512K,1M>)

function(add_story_test name image mode context)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} "-DEMULATE=${emulate}" -DIMAGE=${image} -DPROGRAM=${NOFLOAT_PROGRAM}
    -DMODEL=${story} -DMODE=${mode} -DCONTEXT=${context} -DGUIDE=${guide} -DOBJDUMP=${CMAKE_OBJDUMP}
    -P ${CMAKE_CURRENT_LIST_DIR}/story_test.cmake)
endfunction()

set(modes lossless w8a8)
set(contexts 128 256)
foreach(mode context IN ZIP_LISTS modes contexts)
  add_firmware(story_${mode} story.c ${flash_bytes} 256K)
  nofloat_embed_model(firmware_story_${mode} story ${story} MODE ${mode} CONTEXT ${context})
  add_firmware(limits_${mode} limits_test.c ${flash_bytes} 256K)
  nofloat_embed_model(firmware_limits_${mode} story ${story} MODE ${mode} CONTEXT ${context} OFFSET 1)
  foreach(name story_${mode} limits_${mode})
    add_story_test(${name} $<TARGET_FILE:firmware_${name}> ${mode} ${context})
  endforeach()
endforeach()

if(NOFLOAT_BOARD STREQUAL mps2-m4)
  add_firmware(classifier classifier.c 1M 256K)
  nofloat_embed_model(firmware_classifier classifier ${story} MODE w8a8 CONTEXT 160)
  add_test(NAME classifier COMMAND ${CMAKE_COMMAND} "-DEMULATE=${emulate}" -DIMAGE=$<TARGET_FILE:firmware_classifier>
    -DPROGRAM=${NOFLOAT_PROGRAM} -DMODEL=${story} -DCONTEXT=160 -P ${CMAKE_CURRENT_LIST_DIR}/classifier_test.cmake)

  set(out ${CMAKE_CURRENT_BINARY_DIR}/makefile)
  add_custom_target(firmware_makefile ALL COMMAND make --silent -f ${PROJECT_SOURCE_DIR}/examples/makefile/Makefile
                    NOFLOAT=${NOFLOAT_PROGRAM} SINGLE_FILE=${single_file_folder} MODEL=${story} OUT=${out})
  add_dependencies(firmware_makefile nofloat_single_file)
  add_story_test(makefile ${out}/story.elf w8a8 256)
endif()

# `shape` is the layers, width, hidden width, head size and KV width. `limits` are for lossless and w8a8.
function(add_float_test name model tokens shape limits)
  set(ram_start 0x21000000)
  add_firmware(${name} float_test.cpp 4M 16M)
  target_compile_options(firmware_${name} PRIVATE -O2 -fno-exceptions)
  target_compile_definitions(firmware_${name} PRIVATE SHAPE=${shape} LIMITS=${limits})
  nofloat_embed_model(firmware_${name} story ${model} CONTEXT ${tokens})
  add_test(NAME ${name} COMMAND ${emulate} $<TARGET_FILE:firmware_${name}>)
endfunction()

if(NOFLOAT_BOARD STREQUAL mps2 AND NOT core_is_one_file)
  add_float_test(float_story ${story} 64 5,64,172,8,32 73,82)
elseif(NOFLOAT_BOARD STREQUAL mps2-m4 AND NOT core_is_one_file)
  add_float_test(float_story ${story} 64 5,64,172,8,32 970,930)
  set(types q8_0 q4_0)
  set(all_limits 590,455 710,480)
  foreach(type limits IN ZIP_LISTS types all_limits)  # two layers of stories15M's shape, whose rows all fit blocks
    set(model ${CMAKE_CURRENT_BINARY_DIR}/${type}.gguf)
    execute_process(COMMAND ${NOFLOAT_PROGRAM} seed -o ${model} --type ${type} --arch llama --outliers none --layers 2
      --width 288 --hidden 768 --heads 6 --kv-heads 6 --head-size 48 --vocabulary 512 --context 256
      ERROR_QUIET COMMAND_ERROR_IS_FATAL ANY)
    add_float_test(float_${type} ${model} 16 2,288,768,48,288 ${limits})
  endforeach()
endif()
get_directory_property(tests TESTS)
set_tests_properties(${tests} PROPERTIES LABELS firmware TIMEOUT 600)
