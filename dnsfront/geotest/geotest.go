// Package geotest writes MaxMind-format databases for tests and benchmarks.
package geotest

import (
	"bytes"
	"net"
	"net/netip"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"
)

// Place says where a network is, in codes such as "DE" and "EU".
type Place struct {
	Network            netip.Prefix
	Country, Continent string
}

// Database returns a file laid out as GeoLite2-Country is. Where networks
// overlap, the later one holds.
func Database(places ...Place) ([]byte, error) {
	tree, err := mmdbwriter.New(mmdbwriter.Options{
		DatabaseType:            "GeoLite2-Country",
		Description:             map[string]string{"en": "made-up places"},
		IncludeReservedNetworks: true,
	})
	if err != nil {
		return nil, err
	}
	for _, p := range places {
		addr := p.Network.Masked().Addr()
		err := tree.Insert(&net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(p.Network.Bits(), addr.BitLen())}, mmdbtype.Map{
			"country":   mmdbtype.Map{"iso_code": mmdbtype.String(p.Country)},
			"continent": mmdbtype.Map{"code": mmdbtype.String(p.Continent)},
		})
		if err != nil {
			return nil, err
		}
	}
	var file bytes.Buffer
	_, err = tree.WriteTo(&file)
	return file.Bytes(), err
}
