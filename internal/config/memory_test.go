package config

import "testing"

func TestMemoryIsASizeOrAShare(t *testing.T) {
	for text, want := range map[string]Memory{"1GiB": {Bytes: 1 << 30}, "60%": {Percent: 60}, "12.5 %": {Percent: 12.5}} {
		expect(t, text, mustParse(t, minimal+"cache: {memory: "+text+"}\n").Cache.Memory, want)
	}
	for _, text := range []string{"0%", "101%", "-5%", "NaN%", "%", "1,5%", "60%%", "60", "0"} {
		if got, err := ParseMemory(text); err == nil {
			t.Errorf("%q was read as %+v", text, got)
		}
	}
}

func TestOriginKnowsItsSiteAndLimit(t *testing.T) {
	origin := mustParse(t, everything).Sites["shop"].Origin
	expect(t, "site", origin.Site, "shop")
	expect(t, "origin_connections", origin.Connections, 20)
}

func FuzzParseMemory(f *testing.F) {
	f.Add("60%")
	f.Add("1.5 GiB")
	f.Fuzz(func(t *testing.T, text string) {
		m, err := ParseMemory(text)
		if isSize, isShare := m.Bytes >= MinCache, m.Percent > 0 && m.Percent <= 100; err == nil && isSize == isShare {
			t.Errorf("%q was read as %+v", text, m)
		}
	})
}
