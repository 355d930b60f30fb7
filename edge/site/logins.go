package site

import "github.com/ringcdn/ringcdn/edge/login"

// ConfigureLogins readies g for the password files and auth servers of a set,
// which must not serve until then.
func (g *Gate) ConfigureLogins(set *Set) {
	files, servers := map[string][]*login.File{}, map[login.ServerName]login.ServerConfig{}
	for _, s := range set.Sites {
		for _, c := range s.access.checks {
			switch guard := c.guard.(type) {
			case *PasswordFile:
				files[s.Name] = append(files[s.Name], guard.file)
			case *AuthServer:
				servers[login.ServerName{Site: s.Name, URL: guard.name}] = guard.config(s)
			}
		}
	}
	g.Passwords.Configure(files)
	g.AuthServers.Configure(servers)
}
