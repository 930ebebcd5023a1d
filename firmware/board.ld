/* firmware/board.ld: the build gives the addresses and sizes. A program that does not fit them fails to link. */
MEMORY {
  FLASH (rx) : ORIGIN = flash_start, LENGTH = flash_bytes
  RAM (rw) : ORIGIN = ram_start, LENGTH = ram_bytes
}
ENTRY(reset)
SECTIONS {
  .text : { KEEP(*(.boot)) *(.text*) } > FLASH
  .models : { *(.rodata.*_file) } > FLASH
  .rodata : { *(.rodata* .srodata*) . = ALIGN(4); } > FLASH
  /* First, so that an overflow leaves the RAM instead of spoiling it. */
  .stack (NOLOAD) : { stack_bottom = .; . += 8K; stack_top = .; } > RAM
  .data : { data_start = .; *(.data* .sdata*) . = ALIGN(4); data_end = .; } > RAM AT > FLASH
  .bss (NOLOAD) : { *(.bss* .sbss* COMMON) . = ALIGN(4); bss_end = .; } > RAM
  data_image = LOADADDR(.data);
  /DISCARD/ : { *(.ARM.exidx* .eh_frame*) }
}
