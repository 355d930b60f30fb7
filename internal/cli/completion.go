package cli

import (
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// completionScripts pass the words typed so far to "ringcdn completion words",
// so they never fall behind the binary. Where it offers nothing, the shell
// completes a file name.
func completionScripts() map[string]string {
	return map[string]string{
		"bash": `_ringcdn() {
	COMPREPLY=($("$1" completion words -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _ringcdn ringcdn`,

		"zsh": `#compdef ringcdn
_ringcdn() {
	local -a offers
	offers=(${(f)"$(${words[1]} completion words -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
	if (( $#offers )); then compadd -- $offers; else _files; fi
}
if [[ $funcstack[1] == _ringcdn ]]; then _ringcdn; else compdef _ringcdn ringcdn; fi`,

		"fish": `function __ringcdn_offers
	set -l typed (commandline -opc)
	set -l current (commandline -ct)
	$typed[1] completion words -- $typed[2..-1] "$current" 2>/dev/null | string match -r '.+'
end
complete -c ringcdn -f -n '__ringcdn_offers >/dev/null' -a '(__ringcdn_offers)'`,
	}
}

func shells() []string { return slices.Sorted(maps.Keys(completionScripts())) }

func (p *program) completionCommand() *cli.Command {
	return &cli.Command{
		Name:      "completion",
		Usage:     "print a shell's completion script",
		UsageText: "ringcdn completion " + strings.Join(shells(), "|"),
		Description: `Examples:
  source <(ringcdn completion bash)
  source <(ringcdn completion zsh)
  ringcdn completion fish | source`,
		Args:   true,
		Action: p.runCompletion,
	}
}

func (p *program) runCompletion(c *cli.Context) error {
	if c.Args().First() == "words" && c.NArg() > 1 {
		words := c.Args().Tail()
		before, current := words[:len(words)-1], words[len(words)-1]
		for _, offer := range offers(c.App.Commands, before, current) {
			if strings.HasPrefix(offer, current) {
				p.out.line("%s", offer)
			}
		}
		return nil
	}
	script, ok := completionScripts()[c.Args().First()]
	if !ok || c.NArg() != 1 {
		return usagef("completion needs one of: %s", strings.Join(shells(), ", "))
	}
	p.out.line("%s", script)
	return nil
}

// offers lists what may follow the words before.
func offers(commands []*cli.Command, before []string, current string) []string {
	if len(before) == 0 {
		return commandNames(commands)
	}
	last := before[len(before)-1]
	name, _ := takeCommand(before)
	command, err := findCommand(commands, name)
	switch {
	case err != nil && isFlag(last):
		return nil
	case err != nil, name == "help":
		return commandNames(commands)
	case name == "completion":
		return shells()
	}
	if flag := findFlag(command, last); isFlag(last) && flag != nil && flag.TakesValue() {
		return nil
	}
	if strings.HasPrefix(current, "-") || !command.Args {
		return flagNames(command)
	}
	return nil
}
