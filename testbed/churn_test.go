package testbed_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ringcdn/ringcdn/internal/testkit"
	"github.com/ringcdn/ringcdn/testbed"
)

var (
	churnSeed  = flag.Uint64("churn.seed", 1, "the seed of the random run of joins, kills and drains")
	churnSteps = flag.Int("churn.steps", 9, "its length")
)

// alone, in the environment, says that the process runs one test only.
const alone = "TESTBED_ALONE=1"

func TestRandomJoinsKillsAndDrainsGiveRightBodiesAndLeakNothing(t *testing.T) {
	t.Parallel()
	// Leaks can be counted only where no other test runs.
	if !slices.Contains(os.Environ(), alone) {
		cmd := exec.CommandContext(t.Context(), testBinary(), "-test.v", "-test.run=^"+t.Name()+"$",
			fmt.Sprint("-churn.seed=", *churnSeed), fmt.Sprint("-churn.steps=", *churnSteps))
		cmd.Env = append(os.Environ(), alone)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	startOrigin(t, "127.0.0.1").stop() // the runtime keeps descriptors from its first socket on
	goroutines, descriptors := goleak.IgnoreCurrent(), countDescriptors(t)
	t.Run("churn", churn)
	// memberlist lets a probe run on after Shutdown, for up to eight intervals.
	testkit.Eventually(func() bool { return goleak.Find(goroutines) == nil })
	goleak.VerifyNone(t, goroutines)
	if got := countDescriptors(t); got > descriptors {
		t.Errorf("%d descriptors are open, want the %d from before", got, descriptors)
	}
}

func countDescriptors(t *testing.T) int {
	open, err := os.ReadDir("/dev/fd")
	must(t, err)
	return len(open)
}

// churn does not wait for gossip between steps, so the members' views differ.
func churn(t *testing.T) {
	random := rand.New(rand.NewPCG(*churnSeed, 0))
	cdn := startCDN(t, 4, withConfig("{dns: {ttl: 1s}, cache: {memory: 8MiB, disk: 16MiB}}"))
	targets, bodies := numberedTargets("/churn/", 120), map[string][]byte{}
	for _, target := range targets {
		bodies[target] = randomBytes(target, random.IntN(1<<random.IntN(23)))
		cdn.origin.serveBody(target, bodies[target], cacheForAnHour, `Etag: "1"`)
	}
	for range *churnSteps {
		edge, step := cdn.chooseStep(random)
		crowd := cdn.startCrowd(testbed.Traffic{
			Clients: 6, Pause: 30 * time.Millisecond, Targets: targets, Route: cdn.allBut(edge), Seed: random.Uint64(),
			Body: func(target string) []byte { return bodies[target] },
		})
		cdn.awaitRequests(crowd, 20)
		step(edge)
		cdn.awaitRequests(crowd, 20+random.IntN(100))
		cdn.expectNoFailure(crowd.Stop())
	}
	cdn.settle()
}

// chooseStep keeps between two and six edges running.
func (c *testCDN) chooseStep(random *rand.Rand) (edge string, step func(edge string)) {
	running := c.edges()
	if len(running) > 2+random.IntN(4) {
		edge = running[random.IntN(len(running))]
		if random.IntN(2) == 0 {
			c.t.Log("drain", edge)
			return edge, c.drain
		}
		c.t.Log("kill", edge)
		return edge, c.kill
	}
	ended := slices.DeleteFunc(c.Edges(), (*testbed.Member).Running)
	if len(ended) == 0 || random.IntN(3) == 0 {
		fresh, err := c.NewEdge()
		must(c.t, err)
		ended = []*testbed.Member{fresh}
	}
	m := ended[random.IntN(len(ended))]
	m.Rejoin = true
	c.t.Log("start", m.Name)
	return m.Name, func(string) { must(c.t, m.Start(patiently(c.t))) }
}
