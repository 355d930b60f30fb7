//go:build external

package testbed_test

import (
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/testbed/wan"
)

// regionDelay is each way between every pair of members, which is harder than
// that distance between the regions alone.
const regionDelay = 75 * time.Millisecond

func TestJoinsAndDrainsKeepDistantRegionsWarm(t *testing.T) {
	overWAN(t, 4, func(cdn *testCDN, network *wan.Network) {
		network.Impair(regionDelay, 0)
		changeBothRegions(cdn)
	}, withRegions(2), withConfig(briefTTL))
}

func TestHotSlotSpreadsInADistantRegion(t *testing.T) {
	overWAN(t, 4, func(cdn *testCDN, network *wan.Network) {
		network.Impair(regionDelay, 0)
		heatOneRegion(cdn)
	}, withRegions(2))
}
