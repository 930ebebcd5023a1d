# Firmware without CMake: firmware/story.c for a Cortex-M4F, from nofloat.cpp and a generated header.
#
#   make -f examples/makefile/Makefile MODEL=story.gguf run
#
# SINGLE_FILE is the folder of nofloat.cpp and nofloat.h: single_file in a build, or share/nofloat in a package.
NOFLOAT ?= build/nofloat
SINGLE_FILE ?= build/single_file
OUT ?= build/makefile
ROOT := $(dir $(lastword $(MAKEFILE_LIST)))../..

CPU := -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16
# Without -mgeneral-regs-only, GCC copies integers through the FPU, which this board never turns on.
FLAGS := $(CPU) -mgeneral-regs-only -O2 -Wall -Wextra -Wconversion -ffreestanding -ffunction-sections -fdata-sections

# Only what the model needs. Without these, the firmware runs any model.
KEEP := -DNF_ARCHITECTURES='"llama"' -DNF_TENSOR_TYPES='"F16"' -DNF_TOKENIZERS='"llama"' -DNF_WITHOUT_TWO_PART_KEYS

BOARD := $(addprefix $(ROOT)/firmware/,start.c memory.c console.c boards/mps2.c)
MEMORY := -Wl,--defsym=flash_start=0,--defsym=flash_bytes=512K,--defsym=ram_start=0x20000000,--defsym=ram_bytes=256K

$(OUT)/story.elf: $(ROOT)/firmware/story.c $(BOARD) $(OUT)/nofloat.o $(OUT)/story_model.h
	arm-none-eabi-gcc $(FLAGS) -I$(ROOT) -I$(SINGLE_FILE) -I$(OUT) $(filter %.c %.o,$^) \
	  -nostdlib $(MEMORY) -Wl,--gc-sections -T $(ROOT)/firmware/board.ld -lgcc -o $@

$(OUT)/nofloat.o: $(SINGLE_FILE)/nofloat.cpp $(SINGLE_FILE)/nofloat.h | $(OUT)
	arm-none-eabi-g++ $(FLAGS) -std=c++20 -fno-exceptions -fno-rtti $(KEEP) $(CXXFLAGS) -c $< -o $@

$(OUT)/story_model.h: $(MODEL) $(NOFLOAT) | $(OUT)
	$(NOFLOAT) header -m $(MODEL) --name story -c 256 --mode w8a8 -o $@

$(OUT):
	mkdir -p $@

run: $(OUT)/story.elf
	echo "Once upon a time" | qemu-system-arm -M mps2-an386 -semihosting -icount shift=0 \
	  -display none -monitor none -serial stdio -kernel $<

.PHONY: run
