// The two f16 conversions that are single instructions on the device.
#include "runtime.h"

namespace simt {
float half_to_float(uint16_t bits) {
  const uint32_t sign = uint32_t(bits & 0x8000) << 16, rest = uint32_t(bits & 0x7fff) << 13;
  const bool finite = (bits & 0x7c00) != 0x7c00;
  // Multiplying moves the exponent's bias from 15 to 127, and normalises subnormals.
  const uint32_t magnitude =
      finite ? bit_cast<uint32_t>(bit_cast<float>(rest) * 0x1p112f) : rest | 0x7f800000;
  return bit_cast<float>(sign | magnitude);
}

uint16_t float_to_half(float value) {
  if (value != value)
    return 0x7fff;
  const uint16_t sign = bit_cast<uint32_t>(value) >> 16 & 0x8000;
  const float magnitude = __builtin_fabsf(value);
  if (magnitude >= 65520.0f)
    return sign | 0x7c00;
  if (magnitude < 0x1p-14f)
    return sign | uint16_t(__builtin_rintf(magnitude * 0x1p24f));
  const uint32_t bits = bit_cast<uint32_t>(magnitude) - (112u << 23);
  return sign | (bits + 0xfff + (bits >> 13 & 1)) >> 13;
}
} // namespace simt
