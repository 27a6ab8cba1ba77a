package nats

import (
	"encoding/hex"
	"strings"
)

// escape writes any key in the few characters that a bucket allows: other bytes become =XX, and the empty key "=".
func escape(key []byte) string {
	if len(key) == 0 {
		return "="
	}
	name := make([]byte, 0, len(key))
	for i, b := range key {
		if 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '-' || b == '_' || b == '/' {
			name = append(name, b)
		} else {
			name = hex.AppendEncode(append(name, '='), key[i:i+1])
		}
	}
	return string(name)
}

func unescape(name string) []byte {
	parts := strings.Split(name, "=")
	key := []byte(parts[0])
	for _, part := range parts[1:] {
		digits := min(2, len(part))
		key, _ = hex.AppendDecode(key, []byte(part[:digits])) // escape wrote it
		key = append(key, part[digits:]...)
	}
	return key
}
