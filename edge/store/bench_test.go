package store

import (
	"fmt"
	"testing"
)

func BenchmarkGet(b *testing.B) {
	for _, count := range []int{1, 1_000_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			s := open(b, Options{Memory: 1 << 30})
			keys := make([][]byte, count)
			for i := range keys {
				keys[i] = []byte(put(s, fmt.Sprint("shop/https/img/", i), 1).Key)
				s.Get(keys[i], anyEntry)
			}
			for i := 0; b.Loop(); i++ {
				s.Get(keys[i*7919%count], anyEntry)
			}
		})
	}
}

func BenchmarkPutAndEvict(b *testing.B) {
	for _, size := range []int{kib, 100 * kib} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			s, body := open(b, Options{Memory: 64 * mib}), make([]byte, size)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				fill(s, newEntry(fmt.Sprint("/", i), body), body)
			}
		})
	}
}

func BenchmarkOpenAMillion(b *testing.B) {
	o, _ := diskOptions(b, 64*mib, 1<<30)
	s := open(b, o)
	for i := range 1_000_000 {
		put(s, fmt.Sprint("/", i), 1)
		if i%10_000 == 0 {
			settle(b, s)
		}
	}
	s.Close()
	for b.Loop() {
		s = open(b, o)
		b.StopTimer()
		stats := s.Stats()
		b.ReportMetric(float64(stats.DiskObjects), "objects")
		b.ReportMetric(float64(stats.Bytes)/float64(stats.DiskObjects), "B/object")
		s.Close()
		b.StartTimer()
	}
}
