# gates/scripts/float_patterns.cmake: what floating point looks like in an object file.

# Sets `float` to match the mnemonics that may be floating point in this format of object, and `harmless` to match
# those among them that only move, shuffle or mask bits, or are integer after all. Both match whole mnemonics.
function(float_mnemonics format)
  if(format MATCHES "x86-64|i386")
    set(float "f.*|v?cvt.*|.*[sp][sdh][xyz]?|v.*bf16.*")
    set(harmless "v?(p|mov|maskmov|shuf|unpck|blend|and|or|xor|test|broadcast|insert|extract|gather|scatter).*")
    string(APPEND harmless "|vexpand.*|vcompress.*|kunpck.*")
  elseif(format MATCHES "aarch64|arm64")
    set(float "f.*|[su]cvtf|bf(cvt|dot|ml|mmla).*")
    set(harmless "fmov")
  elseif(format MATCHES "arm")
    set(float "v.*\\.b?f[0-9]+.*")
    set(harmless "v(mov|ldr|str|dup).*")
  elseif(format MATCHES "riscv")
    set(float "v?f.*")
    set(harmless "fence.*|f[ls][hwdq]|fmv.*")
  elseif(format MATCHES "s390")
    # Scalar operations, conversions from and to integers, and the vector forms; e, d and x are the three widths.
    set(float "([acdkms]|m[adesx]|sq|l[cdenptx]|fi|tc|di)[edx][bt](ra?)?|c[edx]l?[fg][bt]ra?|cl?[fg][edx][bt]ra?")
    string(APPEND float "|[vw]f.*([sdx]bs?|[lr][lr][sdx])|[vw](cdl?g|cl?gd|cel?f|c[sl]fe|cfe|lde|led)b")
    set(harmless "")
  elseif(format MATCHES "wasm")
    set(float ".*f(32|64).*")
    # LLVM prints the select instruction, which has no type, as f32.select.
    set(harmless ".*\\.(select|load|store|const|reinterpret|splat|extract_lane|replace_lane).*")
  else()
    message(FATAL_ERROR "The floating-point instructions of ${format} are not known")
  endif()
  return(PROPAGATE float harmless)
endfunction()

# Demangled imports that do floating point.
set(float_imports
  # The soft-float routines of libgcc, compiler-rt and the Arm EABI.
  "^__(add|sub|mul|div|neg|powi|cmp|unord|eq|ne|[gl][et])[hbsdtx][fc][23]$"
  "^__(fix|float|extend|trunc)"
  "^__aeabi_(c?[fd]r?(add|sub|mul|div|neg|cmp)|[fdh]2|u?[il]2[fd])"
  "^__gnu_[fdh]2[fh]"
  # The C library.
  "^(a?(sin|cos|tan)h?|atan2|sincos|exp(2|10|m1)?|log(2|10|1p)?|pow|sqrt|cbrt|hypot|erfc?|[lt]gamma)[fl]?$"
  "^(floor|ceil|trunc|l*round|l*rint|nearbyint|fmod|remainder|modf|frexp|ldexp|scalbn|fma|fmin|fmax)[fl]?$"
  "^(__)?(strto(f|d|ld)|atof|difftime)$"
  # Any C++ function that takes a float, and the load factor of the unordered containers.
  "[^A-Za-z0-9_](float|double)[^A-Za-z0-9_]"
  "_rehash_policy")
