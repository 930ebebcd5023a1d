// testing/accuracy.h: checks that a seeded model's logits are close to the float64 reference.
#pragma once

#include "testing/edited_file.h"

namespace nf {

// Against the double-precision reference, over `count` tokens.
void check_lossless(const TestModel& model, size_t count = 40);
inline void check_lossless(const Recipe& recipe, size_t count = 40) { check_lossless(TestModel(recipe), count); }

// The same for an edited file. The edit must also move the logits, or agreeing about it would prove nothing.
void check_edit(const Recipe& recipe, const std::function<void(EditedFile&)>& edit);

// w8a8 and hybrid against lossless.
void check_fast_modes(const Recipe& recipe);

}  // namespace nf
