package ring

import (
	"fmt"
	"strconv"
)

const (
	// Slots is the number of slots.
	Slots = 1 << slotBits

	slotBits   = 16
	slotShift  = 64 - slotBits
	slotDigits = slotBits / 4

	// labelJoint stands between the slot and the site in a hashed label.
	labelJoint = "--"
)

// Slot is what a URL hashes to.
type Slot uint16

// String returns s as four lower-case hex digits.
func (s Slot) String() string {
	const digits = "0123456789abcdef"
	return string([]byte{digits[s>>12], digits[s>>8&15], digits[s>>4&15], digits[s&15]})
}

// ParseSlot reads four hex digits.
func ParseSlot(text string) (Slot, error) {
	n, err := strconv.ParseUint(text, 16, slotBits)
	if err != nil || len(text) != slotDigits {
		return 0, fmt.Errorf("slot %q is not four hex digits", text)
	}
	return Slot(n), nil
}

// HashedLabel returns the first label of a hashed name, such as "94bf--shop".
func HashedLabel(slot Slot, site string) string {
	return slot.String() + labelJoint + site
}

// SplitLabel undoes [HashedLabel]. Any other label comes back whole, as site.
func SplitLabel(label string) (slot Slot, site string, hashed bool) {
	const prefix = slotDigits + len(labelJoint)
	if len(label) <= prefix || label[slotDigits:prefix] != labelJoint {
		return 0, label, false
	}
	for i := range slotDigits {
		digit := hexValue[label[i]]
		if digit < 0 {
			return 0, label, false
		}
		slot = slot<<4 | Slot(digit)
	}
	return slot, label[prefix:], true
}

// hexValue is each hex digit's value, and -1 for other bytes. Slots are
// random, so a table beats branches.
var hexValue = func() (table [256]int8) {
	for c := range table {
		table[c] = -1
		if n, err := strconv.ParseUint(string(rune(c)), 16, 4); err == nil {
			table[c] = int8(n)
		}
	}
	return table
}()
