package ring_test

import (
	"fmt"
	"log"
	"slices"

	"github.com/ringcdn/ringcdn/ring"
)

// A publisher needs only the site to write a hashed URL.
func ExampleSite() {
	site, err := ring.NewSite("shop", []string{"utm_*"}, "")
	if err != nil {
		log.Fatal(err)
	}
	target := site.Target("/img/a.png?utm_source=mail")
	fmt.Printf("https://%s.cdn.example.com%s\n", ring.HashedLabel(site.Slot(target), site.Name()), target)
	// Output: https://94bf--shop.cdn.example.com/img/a.png
}

func ExampleRing() {
	r, err := ring.New([]ring.Edge{{Name: "e1", Weight: 1}, {Name: "e2", Weight: 1}, {Name: "e3", Weight: 1}}, ring.DefaultPoints)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(r.Owner(0x94bf), slices.Collect(r.Preference(0x94bf)))
	// Output: e3 [e3 e1 e2]
}
