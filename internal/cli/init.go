package cli

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/internal/config"
)

const (
	secretName = "ringcdn.secret"

	// initNameServers is how many of the first members answer DNS.
	initNameServers = 3
)

func (p *program) initCommand() *cli.Command {
	return &cli.Command{
		Name:      "init",
		Usage:     "write a config and a secret, and print the next steps",
		UsageText: "ringcdn init --zone ZONE --origin URL --member IP... [--site NAME]",
		Description: `Every member is an edge, and the first three answer DNS too. Behind NAT or with
IPv6, write a member as ADDR=PUBLIC,PUBLIC: where the others reach it, then where
clients do. No file is ever overwritten.

Examples:
  ringcdn init --zone cdn.example.com --origin https://origin.example.com \
    --member 192.0.2.1 192.0.2.2 192.0.2.3
  ringcdn init --zone cdn.example.com --origin http://10.0.0.9 --site shop \
    --member 10.0.0.1=192.0.2.1,2001:db8::1 10.0.0.2=192.0.2.2,2001:db8::2`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "zone", Usage: "the `ZONE` to delegate to the CDN"},
			&cli.StringFlag{Name: "origin", Usage: "the `URL` of the site's origin"},
			&cli.StringSliceFlag{Name: "member", Usage: "the hosts, each by its `IP...`"},
			&cli.StringFlag{Name: "site", Value: "www", Usage: "the site's `NAME` (default www)"},
			// Not $RINGCDN_CONFIG, which names a config that exists.
			&cli.StringFlag{Name: "config", Aliases: []string{"c"}, Value: "ringcdn.yaml", Usage: "the `FILE` to write (default ringcdn.yaml)"},
		},
		Action: p.runInit,
	}
}

// plan is a new cluster.
type plan struct {
	zone, site, origin string
	hosts              []host
}

type host struct {
	addr   netip.Addr
	public []netip.Addr // none: addr
}

func (p *program) runInit(c *cli.Context) error {
	plan, err := parsePlan(c)
	if err != nil {
		return err
	}
	path := c.String("config")
	secretPath := filepath.Join(filepath.Dir(path), secretName)
	cfg, err := config.Parse(path, []byte(plan.config()))
	if err != nil {
		return err
	}
	if err := createFile(path, plan.config(), 0o644); err != nil {
		return err
	}
	if err := createFile(secretPath, rand.Text()+rand.Text()+"\n", 0o600); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	p.out.line("Wrote %s and %s.", path, secretPath)
	p.printNextSteps(plan, cfg)
	return nil
}

func parsePlan(c *cli.Context) (plan, error) {
	for _, name := range []string{"zone", "origin", "member"} {
		if !c.IsSet(name) || c.String(name) == "" {
			return plan{}, usagef("init needs --%s; see: ringcdn help init", name)
		}
	}
	site := strings.ToLower(c.String("site"))
	if err := config.CheckSiteName(site); err != nil {
		return plan{}, usagef("--site: %w", err)
	}
	zone, zoneErr := parseFlag(c, "zone", config.ParseDomain)
	origin, originErr := originFlag(c)
	if err := cmp.Or(zoneErr, originErr); err != nil {
		return plan{}, err
	}
	hosts, err := parseHosts(c.StringSlice("member"))
	if err != nil {
		return plan{}, usagef("--member: %w", err)
	}
	return plan{zone: zone, site: site, origin: origin.String(), hosts: hosts}, nil
}

func parseHosts(texts []string) ([]host, error) {
	var hosts []host
	for _, text := range texts {
		own, public, _ := strings.Cut(text, "=")
		addrs, err := parseAddrs(splitList(own))
		publics, publicErr := parseAddrs(splitList(public))
		if err := cmp.Or(err, publicErr); err != nil {
			return nil, err
		}
		if len(addrs) == 0 || len(addrs) > 1 && publics != nil {
			return nil, fmt.Errorf("%q is not IP or ADDR=PUBLIC", text)
		}
		for _, addr := range addrs {
			if slices.ContainsFunc(hosts, func(h host) bool { return h.addr == addr }) {
				return nil, fmt.Errorf("%s is given twice", addr)
			}
			hosts = append(hosts, host{addr, publics})
		}
	}
	return hosts, nil
}

func (p plan) config() string {
	var servers strings.Builder
	var members []netip.Addr
	for i, h := range p.hosts {
		members = append(members, h.addr)
		if h.public == nil {
			h.public = []netip.Addr{h.addr}
		}
		if i < initNameServers {
			fmt.Fprintf(&servers, "  ns%d.%s: %s\n", i+1, p.zone, yamlList(h.public))
		}
	}
	return fmt.Sprintf(`# The same on every host. After a change, run "ringcdn check" and reload each member.
zone: %s
nameservers:
%ssecret_file: %s
join: %s  # a new member needs only one of these to answer

cache: {memory: 512MiB, disk: 0}

# Once the zone is delegated, this line sets up HTTPS:
# tls: {acme: {email: you@example.com}}

sites:
  %s:
    origin: %q
    # The site's own names. Make each a CNAME of %[5]s.%[1]s.
    # hosts: [www.example.com]

    # Unless the origin gives a file a lifetime, it is asked at each request. If these
    # files are the same for every visitor, this caches them for an hour:
    # rules:
    #   - %[7]s
`, p.zone, servers.String(), secretName, yamlList(members), p.site, p.origin, policy.StaticRule())
}

// yamlList quotes the addresses, as IPv6 needs.
func yamlList(addrs []netip.Addr) string { return `["` + join(addrs, `", "`) + `"]` }

func createFile(path, text string, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already; edit it, or move it away first", path)
	}
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err = cmp.Or(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func (p *program) printNextSteps(plan plan, cfg *config.Config) {
	p.out.line("\n1. Copy both files to /etc/ringcdn/ on each host. Whoever has the secret controls the CDN.")

	p.out.line("\n2. Open these ports:\n")
	p.out.table("     ", [][]string{
		{fmt.Sprintf("%d UDP and TCP", cfg.Ports.DNS), "DNS", "to everyone, on the hosts with --dns"},
		{fmt.Sprintf("%d TCP", cfg.Ports.HTTP), "HTTP", "to everyone"},
		{fmt.Sprintf("%d UDP and TCP", cfg.Ports.HTTPS), "HTTPS", "to everyone"},
		{fmt.Sprintf("%d UDP and TCP", cfg.Ports.Gossip), "gossip", "between members"},
		{fmt.Sprintf("%d TCP", cfg.Ports.Peer), "peer link", "between members, and from wherever you run ringcdn"},
	})

	p.out.line("\n3. Start each host. With the package, put all after \"ringcdn\" in ARGS in /etc/ringcdn/ringcdn.env.\n")
	var commands [][]string
	for i, h := range plan.hosts {
		commands = append(commands, []string{"on " + h.addr.String() + ":", h.command(i)})
	}
	p.out.table("     ", commands)

	p.out.line("\n4. Add these records to the zone above %s:\n", cfg.Zone)
	for _, record := range zoneOf(cfg).Records() {
		p.out.line("     %s", record)
	}
	if len(plan.hosts) == 1 {
		p.out.line("\n   With one name server, the CDN is down whenever that host is.")
	}

	p.out.line("\n5. See that it works:\n")
	p.out.line("     ringcdn status --wait %d\n     ringcdn check --live\n     curl -i http://%s.%s/", len(plan.hosts), plan.site, cfg.Zone)
}

func (h host) command(i int) string {
	command := "ringcdn edge"
	if i < initNameServers {
		command += " --dns"
	}
	command += fmt.Sprintf(" --name e%d --addr %s", i+1, h.addr)
	for _, addr := range h.public {
		command += " --public " + addr.String()
	}
	return command
}
