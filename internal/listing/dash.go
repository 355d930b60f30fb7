package listing

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// A manifest is held whole, so it has lower limits than other listings.
	maxManifest = 16 << 20
	maxElements = 500_000

	maxIdentifiers = 32 // in one template
)

var errNoEnd = errors.New("its segments have no known end, as in a live stream")

// level is an MPD, a Period, an AdaptationSet or a Representation. Each inherits
// from the one around it.
type level struct {
	BaseURLs []string  `xml:"BaseURL"`
	Template *segments `xml:"SegmentTemplate"`
	List     *segments `xml:"SegmentList"`
	Base     *segments `xml:"SegmentBase"`

	Periods         []level `xml:"Period"`
	Sets            []level `xml:"AdaptationSet"`
	Representations []level `xml:"Representation"`

	Total     string `xml:"mediaPresentationDuration,attr"`
	Start     string `xml:"start,attr"`
	Duration  string `xml:"duration,attr"`
	ID        string `xml:"id,attr"`
	Bandwidth uint64 `xml:"bandwidth,attr"`
}

// segments says how a level's segments are addressed.
type segments struct {
	Media       string  `xml:"media,attr"`
	Init        string  `xml:"initialization,attr"`
	Timescale   uint64  `xml:"timescale,attr"`
	Duration    float64 `xml:"duration,attr"`
	Offset      uint64  `xml:"presentationTimeOffset,attr"`
	StartNumber *uint64 `xml:"startNumber,attr"`
	EndNumber   *uint64 `xml:"endNumber,attr"`

	Timeline []struct {
		Time     *uint64 `xml:"t,attr"`
		Duration uint64  `xml:"d,attr"`
		Repeats  int64   `xml:"r,attr"`
	} `xml:"SegmentTimeline>S"`
	InitFile struct {
		URL string `xml:"sourceURL,attr"`
	} `xml:"Initialization"`
	Files []struct {
		URL string `xml:"media,attr"`
	} `xml:"SegmentURL"`
}

// scope is what a level has inherited.
type scope struct {
	base     *url.URL
	segments segments
	seconds  float64 // of the period; 0 if unknown
}

func readDASH(base *url.URL, body []byte, into *links) error {
	if len(body) > maxManifest || bytes.Count(body, []byte("<")) > maxElements {
		return fmt.Errorf("it has over %d MiB or %d tags; address its segments by a template", maxManifest>>20, maxElements)
	}
	var mpd level
	if err := newDecoder(body).Decode(&mpd); err != nil {
		return err
	}
	outer, err := scope{base: base}.enter(&mpd)
	start, total := 0.0, seconds(mpd.Total)
	for i := 0; i < len(mpd.Periods) && err == nil; i++ {
		period, end := &mpd.Periods[i], total
		if period.Start != "" {
			start = seconds(period.Start)
		}
		if i+1 < len(mpd.Periods) {
			end = seconds(mpd.Periods[i+1].Start)
		}
		outer.seconds = cmp.Or(seconds(period.Duration), max(end-start, 0))
		start += outer.seconds
		err = outer.read(period, periodDepth, into)
	}
	return err
}

// How deep a level is in its manifest.
const (
	periodDepth = iota
	_           // an adaptation set
	representationDepth
)

// read lists a level's files.
func (s scope) read(l *level, depth int, into *links) error {
	s, err := s.enter(l)
	if err != nil {
		return err
	}
	inner := l.Representations
	switch depth {
	case representationDepth:
		return s.list(l, into)
	case periodDepth:
		inner = l.Sets
	}
	for i := range inner {
		if err := s.read(&inner[i], depth+1, into); err != nil {
			return err
		}
	}
	return nil
}

// enter takes a level's first BaseURL, since the others are mirrors of it.
func (s scope) enter(l *level) (_ scope, err error) {
	if len(l.BaseURLs) > 0 {
		s.base, err = resolve(s.base, l.BaseURLs[0])
	}
	own, outer := cmp.Or(l.Template, l.List, l.Base), s.segments
	if own == nil {
		return s, err
	}
	s.segments = segments{
		Media: cmp.Or(own.Media, outer.Media), Init: cmp.Or(own.Init, outer.Init), InitFile: cmp.Or(own.InitFile, outer.InitFile),
		Timescale: cmp.Or(own.Timescale, outer.Timescale), Duration: cmp.Or(own.Duration, outer.Duration), Offset: cmp.Or(own.Offset, outer.Offset),
		StartNumber: cmp.Or(own.StartNumber, outer.StartNumber), EndNumber: cmp.Or(own.EndNumber, outer.EndNumber),
		Timeline: own.Timeline, Files: own.Files,
	}
	if len(own.Timeline) == 0 {
		s.segments.Timeline = outer.Timeline
	}
	if len(own.Files) == 0 {
		s.segments.Files = outer.Files
	}
	return s, err
}

// list adds one representation's files.
func (s scope) list(r *level, into *links) error {
	add := func(template string, number, time uint64) error {
		reference, err := expand(template, r, number, time)
		if err != nil {
			return err
		}
		return into.add(s.base, reference, false)
	}
	var err error
	if s.segments.Init != "" {
		err = add(s.segments.Init, 0, 0)
	} else if s.segments.InitFile.URL != "" {
		err = into.add(s.base, s.segments.InitFile.URL, false)
	}
	switch {
	case err != nil:
		return err
	case s.segments.Media != "":
		return s.eachSegment(func(number, time uint64) error { return add(s.segments.Media, number, time) })
	case len(s.segments.Files) == 0:
		return into.add(s.base, "", false) // it is one file, read by ranges
	}
	for i := 0; i < len(s.segments.Files) && err == nil; i++ {
		err = into.add(s.base, s.segments.Files[i].URL, false)
	}
	return err
}

// eachSegment calls visit with each segment's number and time, until that fails.
// Every entry of a timeline makes a call, so the limit on links bounds the work.
func (s scope) eachSegment(visit func(number, time uint64) error) error {
	t := &s.segments
	number, time, last := *cmp.Or(t.StartNumber, new(uint64(1))), t.Offset, *cmp.Or(t.EndNumber, new(uint64(math.MaxUint64)))
	end := float64(t.Offset) + s.seconds*float64(max(t.Timescale, 1))
	repeat := func(count, duration float64) error {
		for i := 0.0; i < count && number <= last; i, number, time = i+1, number+1, time+uint64(duration) {
			if err := visit(number, time); err != nil {
				return err
			}
		}
		return nil
	}
	// A manifest rounds its duration, which must not add a segment.
	fitting := func(until, duration float64) float64 { return max(math.Ceil((until-float64(time))/duration-1e-3), 1) }

	switch {
	case len(t.Timeline) > 0:
	case !(t.Duration > 0):
		return visit(number, time)
	case s.seconds > 0:
		return repeat(fitting(end, t.Duration), t.Duration)
	case t.EndNumber != nil:
		return repeat(math.Inf(1), t.Duration)
	default:
		return errNoEnd
	}
	for i := 0; i < len(t.Timeline) && number <= last; i++ {
		entry, duration := t.Timeline[i], float64(max(t.Timeline[i].Duration, 1))
		time = *cmp.Or(entry.Time, &time)
		count := float64(entry.Repeats) + 1
		switch {
		case entry.Repeats >= 0:
		case i+1 < len(t.Timeline) && t.Timeline[i+1].Time != nil:
			count = fitting(float64(*t.Timeline[i+1].Time), duration)
		case s.seconds > 0:
			count = fitting(end, duration)
		default:
			return errNoEnd
		}
		if err := repeat(count, duration); err != nil {
			return err
		}
	}
	return nil
}

var numberFormat = regexp.MustCompile(`^%(0[0-9]{0,2})?[dxXo]$`)

// expand fills in a template's identifiers, which stand between dollar signs.
func expand(template string, r *level, number, time uint64) (string, error) {
	if len(template) > maxLinkSize || strings.Count(template, "$") > 2*maxIdentifiers {
		return "", fmt.Errorf("the template %.80q has over %d KiB or %d identifiers", template, maxLinkSize>>10, maxIdentifiers)
	}
	parts, size := strings.Split(template, "$"), 0
	for i := 1; i < len(parts); i += 2 {
		name, verb := parts[i], "%d"
		if at := strings.IndexByte(name, '%'); at >= 0 {
			name, verb = name[:at], name[at:]
		}
		switch which := slices.Index([]string{"Number", "Time", "Bandwidth"}, name); {
		case i == len(parts)-1:
			return "", fmt.Errorf("the template %.80q has a $ too few", template)
		case parts[i] == "":
			parts[i] = "$"
		case parts[i] == "RepresentationID":
			parts[i] = r.ID
		case which >= 0 && (verb == "%d" || numberFormat.MatchString(verb)):
			parts[i] = fmt.Sprintf(verb, [...]uint64{number, time, r.Bandwidth}[which])
		default:
			return "", fmt.Errorf("the template %.80q has the unknown identifier %.40q", template, parts[i])
		}
		if size += len(parts[i]); size > maxLinkSize {
			return "", errTooLong(template)
		}
	}
	return strings.Join(parts, ""), nil
}

var durationParts = regexp.MustCompile(`^P(?:(\d+)Y)?(?:(\d+)M)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?)?$`)

// seconds reads an XML Schema duration, and gives 0 for what is none.
func seconds(text string) (total float64) {
	const day = 24 * 3600
	parts := durationParts.FindStringSubmatch(strings.TrimSpace(text))
	for i := 1; i < len(parts); i++ {
		n, _ := strconv.ParseFloat(parts[i], 64) // 0 for a part that is left out
		total += n * [...]float64{365 * day, 30 * day, day, 3600, 60, 1}[i-1]
	}
	return total
}
