package config

import (
	"fmt"
	"strconv"
	"strings"
)

// Memory is cache.memory as it was written: a size, a share of what the
// process may use, or neither for the default. Each edge makes a size of it.
type Memory struct {
	Bytes   int64
	Percent float64
}

// ParseMemory reads a size, or a share such as "60%".
func ParseMemory(text string) (Memory, error) {
	number, isShare := strings.CutSuffix(strings.TrimSpace(text), "%")
	if !isShare {
		size, err := sizeThat(CheckMemory)(text)
		return Memory{Bytes: size}, err
	}
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if err != nil || !(percent > 0 && percent <= 100) {
		return Memory{}, fmt.Errorf("%q is not a share of memory; need more than 0%% and at most 100%%, as in 60%%", text)
	}
	return Memory{Percent: percent}, nil
}
