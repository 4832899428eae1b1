package top

import (
	"bufio"
	"context"
	"io"
	"os"
	"strings"
	"time"

	"github.com/rivo/uniseg"
	"golang.org/x/term"
)

// The terminal's control sequences. The view has a screen of its own, with no cursor and no wrapping.
const (
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	home        = "\x1b[H"
	clearLine   = "\x1b[2K"
	bold        = "\x1b[1m"
	reverse     = "\x1b[7m"
	plain       = "\x1b[m"
)

// resizeEvery is how often the window's size is checked.
const resizeEvery = 100 * time.Millisecond

// Show runs the live view on a terminal, until ctx ends or the user quits. It leaves the terminal as it was,
// and t closed.
func (t *Top) Show(ctx context.Context, keyboard, screen *os.File) error {
	ctx, quit := context.WithCancel(ctx)
	defer quit()
	context.AfterFunc(ctx, t.Close) // so that a silent server does not keep the user waiting
	// Raw mode keeps what is typed off the screen. Without a keyboard, Ctrl-C still arrives as a signal.
	if before, err := term.MakeRaw(int(keyboard.Fd())); err == nil {
		defer func() { _ = term.Restore(int(keyboard.Fd()), before) }()
		go awaitQuit(keyboard, quit) // a read of a terminal cannot be interrupted, so this ends with the process
	}
	_, _ = io.WriteString(screen, enterScreen)
	defer func() { _, _ = io.WriteString(screen, leaveScreen) }()

	reports, ended := make(chan Report), make(chan error)
	go func() { ended <- t.live(ctx, func(r Report) { reports <- r }) }()

	resize := time.NewTicker(resizeEvery)
	defer resize.Stop()
	layout := func(int, int) []line { return []line{{text: "Watching reads. Nothing is written to Redis; q quits."}} }
	var drawnWidth, drawnHeight int
	for isStale := true; ; {
		width, height, _ := term.GetSize(int(screen.Fd()))
		if width == 0 || height == 0 { // as on a serial line
			width, height = 80, 24
		}
		if isStale || width != drawnWidth || height != drawnHeight {
			_, _ = io.WriteString(screen, frame(layout(width, height), width, height))
			drawnWidth, drawnHeight, isStale = width, height, false
		}
		select {
		case r := <-reports:
			layout, isStale = r.lines, true
		case <-resize.C:
		case err := <-ended:
			return err
		}
	}
}

func awaitQuit(keyboard io.Reader, quit func()) {
	const quitKeys = "qQ\x03\x04\x1c" // and Ctrl-C, Ctrl-D and Ctrl-\
	defer quit()
	for keys := bufio.NewReader(keyboard); ; {
		pressed, err := keys.ReadByte()
		if err != nil || strings.IndexByte(quitKeys, pressed) >= 0 {
			return
		}
	}
}

// frame returns what draws some lines over the whole window.
func frame(lines []line, width, height int) string {
	rows := make([]string, height)
	for i, l := range lines[:min(len(lines), height)] {
		rows[i] = clip(l.text, width)
		switch {
		case l.isHeading:
			rows[i] = reverse + rows[i] + strings.Repeat(" ", width-uniseg.StringWidth(rows[i])) + plain
		case l.isAlarm:
			rows[i] = bold + rows[i] + plain
		}
	}
	return home + clearLine + strings.Join(rows, "\r\n"+clearLine)
}
