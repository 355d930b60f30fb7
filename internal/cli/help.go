package cli

import (
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/urfave/cli/v2"
)

func (p *program) helpCommand() *cli.Command {
	return &cli.Command{
		Name:      "help",
		Usage:     "show the commands, or one command's flags and examples",
		UsageText: "ringcdn help [COMMAND]",
		Args:      true,
		Action: func(c *cli.Context) error {
			if c.NArg() == 0 {
				p.printOverview(c.App.Commands)
				return nil
			}
			command, err := findCommand(c.App.Commands, c.Args().First())
			if err == nil {
				p.printHelp(command)
			}
			return err
		},
	}
}

func (p *program) printOverview(commands []*cli.Command) {
	p.out.line("ringcdn is a CDN that you run on your own hosts.\n\nUsage:\n  ringcdn COMMAND [FLAG]... [ARGUMENT]...\n\nCommands:")
	var rows [][]string
	for _, command := range commands {
		rows = append(rows, []string{command.Name, command.Usage})
	}
	p.out.table("  ", rows)
	p.out.line("\nTo see it work, run: ringcdn testbed")
}

func (p *program) printHelp(command *cli.Command) {
	p.out.line("ringcdn %s: %s\n\nUsage:\n  %s", command.Name, command.Usage, strings.ReplaceAll(command.UsageText, "\n", "\n  "))
	if len(command.Flags) > 0 {
		p.out.line("\nFlags:")
		var rows [][]string
		for _, flag := range command.Flags {
			rows = append(rows, describeFlag(flag.(cli.DocGenerationFlag)))
		}
		p.out.table("  ", rows)
	}
	if command.Description != "" {
		p.out.line("\n%s", command.Description)
	}
}

// describeFlag returns a flag's form and meaning. As in the flag package, the
// back-quoted word of its usage names its value.
func describeFlag(flag cli.DocGenerationFlag) []string {
	form, usage := "--"+flag.Names()[0], flag.GetUsage()
	for _, alias := range flag.Names()[1:] {
		form += ", -" + alias
	}
	if parts := strings.Split(usage, "`"); len(parts) == 3 {
		form, usage = form+" "+parts[1], parts[0]+strings.TrimSuffix(parts[1], "...")+parts[2]
	}
	for _, variable := range flag.GetEnvVars() {
		usage += " [$" + variable + "]"
	}
	return []string{form, usage}
}

func (p *program) versionCommand() *cli.Command {
	return &cli.Command{
		Name:      "version",
		Usage:     "print the version",
		UsageText: "ringcdn version\nringcdn --version",
		Action: func(*cli.Context) error {
			p.out.line("ringcdn %s %s %s/%s", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return nil
		},
	}
}

// version is what the go command stamped from the module's tag or commit.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "devel"
}
