// fixedpoint/decimal.cpp: long multiplication on decimal digits, which both directions share.
#include "fixedpoint/decimal.h"

namespace nf {
namespace {

constexpr int kMaxParsedDigits = 128;
constexpr int kLargestPower = 340;  // of ten, in a parsed value
constexpr int kLargestShift = 1200;
constexpr int kMaxPrintedDigits = 40;

// Exactly ±digits * 10^exponent. Dividing by 2 is multiplying by 5 and moving the point, so nothing is ever rounded.
struct Decimal {
  uint8_t digits[kMaxParsedDigits + kLargestShift * 7 / 10 + 2];  // lowest first; the highest is not 0
  int count = 0;
  int exponent = 0;
  bool negative = false;

  int integer_digits() const { return count + exponent; }
  uint32_t digit_at(int power) const {
    return power >= exponent && power < integer_digits() ? digits[power - exponent] : 0;
  }
  bool any_below(int power) const {
    for (int i = 0; i < min(power - exponent, count); ++i) {
      if (digits[i] != 0) return true;
    }
    return false;
  }

  // Needs 10 * factor + carry < 2^32.
  void multiply_add(uint32_t factor, uint32_t carry) {
    for (int i = 0; i < count || carry != 0; ++i) {
      if (i == count) digits[count++] = 0;
      carry += digits[i] * factor;
      digits[i] = static_cast<uint8_t>(carry % 10);
      carry /= 10;
    }
  }

  // Multiplies by 2^shift.
  void scale(int shift) {
    for (int left = abs(shift); left > 0; left -= 12) {
      uint32_t factor = 1;
      for (int i = 0; i < min(left, 12); ++i) factor *= shift > 0 ? 2 : 5;
      multiply_add(factor, 0);
    }
    exponent += min(shift, 0);
  }

  // To a multiple of 10^power.
  void round_at(int power) {
    if (power <= exponent) return;
    const uint32_t next = digit_at(power - 1);
    const bool away = next > 5 || (next == 5 && (!negative || any_below(power - 1)));
    const int dropped = min(power - exponent, count);
    count -= dropped;
    copy(digits + dropped, static_cast<size_t>(count), digits);
    exponent = power;
    multiply_add(1, away ? 1 : 0);
  }

  // The integer part, made odd if there is a fraction. Needs a magnitude below 1e19.
  uint64_t magnitude_to_odd() const {
    uint64_t result = 0;
    for (int power = integer_digits() - 1; power >= 0; --power) result = result * 10 + digit_at(power);
    return result | (any_below(0) ? 1 : 0);
  }
  int64_t with_sign(uint64_t size) const { return negative ? -static_cast<int64_t>(size) : static_cast<int64_t>(size); }
};

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Takes a sign off the text, and says whether it was a minus.
bool take_sign(Text& text) {
  const bool negative = text.starts_with("-");
  if (negative || text.starts_with("+")) text = text.from(1);
  return negative;
}

bool parse_exponent(Text text, int64_t& exponent) {
  if (text.empty()) return true;
  if (text[0] != 'e' && text[0] != 'E') return false;
  text = text.from(1);
  const bool negative = take_sign(text);
  int64_t size = 0;
  for (const char c : text) {
    if (!is_digit(c)) return false;
    size = min(size * 10 + (c - '0'), int64_t{1} << 48);
  }
  exponent += negative ? -size : size;
  return !text.empty();
}

bool parse(Text text, Decimal& number) {
  number.negative = take_sign(text);
  int64_t exponent = 0;
  bool seen_point = false;
  bool seen_digit = false;
  bool lost_digits = false;
  for (; !text.empty() && (is_digit(text[0]) || (text[0] == '.' && !seen_point)); text = text.from(1)) {
    if (text[0] == '.') {
      seen_point = true;
      continue;
    }
    seen_digit = true;
    if (seen_point) --exponent;
    if (number.count < kMaxParsedDigits) {
      number.multiply_add(10, static_cast<uint32_t>(text[0] - '0'));
    } else {
      ++exponent;
      lost_digits = lost_digits || text[0] != '0';
    }
  }
  if (lost_digits) {
    number.multiply_add(10, 1);
    --exponent;
  }
  if (!seen_digit || !parse_exponent(text, exponent)) return false;
  if (number.count + exponent <= -kLargestPower) number.count = 0;
  if (number.count != 0 && number.count + exponent > kLargestPower) return false;
  number.exponent = number.count == 0 ? 0 : static_cast<int>(exponent);
  return true;
}

void assign(Decimal& number, Wide raw, int fraction_bits) {
  number.negative = raw.negative();
  const Wide size = raw.negative() ? -raw : raw;
  for (int shift = 112; shift >= 0; shift -= 16) number.multiply_add(1 << 16, (size >> shift).low & 0xFFFF);
  if (number.count != 0) number.scale(max(-kLargestShift, min(-fraction_bits, kLargestShift)));
}

void put(Numeral& out, char c) { out.characters[out.length++] = c; }
void put_digit(Numeral& out, uint32_t digit) { put(out, static_cast<char>('0' + digit)); }

Numeral plain(const Decimal& number, int places) {
  Numeral out;
  if (number.negative && number.count != 0) put(out, '-');
  for (int power = max(number.integer_digits() - 1, 0); power >= -places; --power) {
    if (power == -1) put(out, '.');
    put_digit(out, number.digit_at(power));
  }
  return out;
}

// Rounds to `digits`, and takes an exponent below 1e-4 and from 10^plain_digits.
Numeral general(Decimal& number, int digits, int plain_digits) {
  if (number.count == 0) return plain(number, 0);
  number.round_at(number.integer_digits() - max(1, min(digits, kMaxPrintedDigits)));
  const int leading = number.integer_digits() - 1;
  const int power = leading < -4 || leading >= plain_digits ? leading : 0;
  number.exponent -= power;
  int places = 0;
  while (number.any_below(-places)) ++places;
  Numeral out = plain(number, places);
  if (power == 0) return out;
  put(out, 'e');
  put(out, power < 0 ? '-' : '+');
  const auto size = static_cast<uint32_t>(abs(power));
  if (size >= 100) put_digit(out, size / 100);
  put_digit(out, size / 10 % 10);
  put_digit(out, size % 10);
  return out;
}

Numeral general(Wide raw, int fraction_bits, int digits, int plain_digits) {
  Decimal number;
  assign(number, raw, fraction_bits);
  return general(number, digits, plain_digits);
}

}  // namespace

bool parse_real(Text text, Dyadic& value) {
  Decimal number;
  if (!parse(text, number)) return false;
  // 217706 / 2^16 is log2(10), closely enough for every power in range. The scaled value has 58 to 62 bits.
  const int shift = 61 - (number.integer_digits() * 217706 >> 16);
  number.scale(shift);
  const uint64_t mantissa = number.magnitude_to_odd();
  const int zeros = mantissa == 0 ? shift : __builtin_ctzll(mantissa);
  value = {number.with_sign(mantissa >> zeros), zeros - shift};
  return true;
}

bool parse_float(Text text, FloatFormat format, uint64_t& bits) {
  Dyadic value;
  if (!parse_real(text, value) || !format.is_finite(format.encode(value))) return false;
  bits = format.encode(value) | (text[0] == '-' ? format.sign_bit() : 0);
  return true;
}

Numeral to_places(Wide raw, int fraction_bits, int places) {
  Decimal number;
  assign(number, raw, fraction_bits);
  if (number.integer_digits() > kMaxPrintedDigits) return general(number, kMaxPrintedDigits, kMaxPrintedDigits);
  places = max(0, min(places, kMaxPrintedDigits));
  number.round_at(-places);
  return plain(number, places);
}

Numeral to_digits(Wide raw, int fraction_bits, int digits) {
  return general(raw, fraction_bits, digits, max(1, min(digits, kMaxPrintedDigits)));
}

Numeral to_shortest(FloatFormat format, uint64_t bits) {
  const Dyadic value = format.decode(bits);
  for (int digits = 1;; ++digits) {
    const Numeral text = general(Wide::of(value.mantissa), -value.exponent, digits, 16);
    uint64_t parsed = 0;
    if (digits == 17 || (parse_float(text, format, parsed) && parsed == bits)) return text;
  }
}

}  // namespace nf
