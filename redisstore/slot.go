package redisstore

import "strings"

const slotCount = 16384

// slotOf returns a key's Cluster slot: the CRC-16/XMODEM of its hash tag or, if
// it has none, of all of it.
func slotOf(key string) int {
	if _, rest, opened := strings.Cut(key, "{"); opened {
		if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
			key = tag
		}
	}
	var crc uint16
	for i := range len(key) {
		// Eight steps of the polynomial x^16 + x^12 + x^5 + 1 at once.
		x := crc>>8 ^ uint16(key[i])
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return int(crc % slotCount)
}
