//go:build page

// Package page tests the status page in headless Chromium. Run it with `make test-page`.
package page

import (
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cache-stoker/stoker/internal/testenv"
	"github.com/cache-stoker/stoker/internal/testenv/servers"
)

func TestMain(m *testing.M) { testenv.Main(m, servers.Binlog()...) }

var address = regexp.MustCompile(`http://127\.0\.0\.1:\d+`)

func awaitAddress(t *testing.T, output *testenv.Buffer) string {
	testenv.Eventually(t, "the page's address to answer", func() bool {
		response, err := http.Head(address.FindString(output.String()))
		return err == nil && response.Body.Close() == nil
	})
	return address.FindString(output.String())
}

func text(selector string) string {
	return fmt.Sprintf("document.querySelector(%q).innerText", selector)
}

// looksRight checks a page that holds still, wide and narrow, in light and dark.
func looksRight(b *browser, name, origin string) {
	backgrounds := map[any]bool{}
	for _, scheme := range []string{"light", "dark"} {
		for _, width := range []int{1200, 380} {
			b.emulate(width, scheme)
			b.await(fmt.Sprintf("innerWidth == %d", width))
			if overflow := b.eval("document.documentElement.scrollWidth - innerWidth"); overflow != 0.0 {
				b.t.Errorf("at %d px the page is %v px too wide", width, overflow)
			}
			backgrounds[b.eval("getComputedStyle(document.body).backgroundColor")] = true
			b.screenshot(fmt.Sprintf("%s-%s-%d", name, scheme, width))
		}
	}
	if len(backgrounds) != 2 {
		b.t.Errorf("light and dark have the backgrounds %v", backgrounds)
	}
	for _, url := range b.requests {
		if !strings.HasPrefix(url, origin+"/") && url != "data:," {
			b.t.Errorf("the page asked for %s", url)
		}
	}
	if len(b.requests) == 0 || len(b.complaints) > 0 {
		b.t.Errorf("%d requests, and on the console %q", len(b.requests), b.complaints)
	}
}

func TestThePageFollowsTheDemo(t *testing.T) {
	b, program, output := openBrowser(t), t.TempDir()+"/demo", &testenv.Buffer{}
	if out, err := exec.Command("go", "build", "-o", program, "../../examples/demo").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	demo := exec.Command(program, "-keep")
	demo.Dir, demo.Stdout, demo.Stderr, demo.SysProcAttr = "../..", output, output, servers.DieWithParent()
	testenv.Must(t, demo.Start())
	t.Cleanup(func() {
		_, _ = demo.Process.Signal(syscall.SIGINT), demo.Wait()
		if t.Failed() {
			t.Log(output)
		}
	})
	origin := awaitAddress(t, output)

	// Nothing below reloads the page, so all of it must arrive by itself.
	b.emulate(1200, "light")
	b.visit(origin)
	b.await(text("#jobs") + `.match(/prewarm[^]*last ended[^]*bloom[^]*last ended/)`)
	b.await(text("#filter") + `.includes("target 1%")`)
	b.await(text("#hot li code") + `.startsWith("product:") && ` + text("#hot li b") + ` != "0"`)
	b.await(text("#hit-rate strong") + `.endsWith("%")`)
	b.await(`document.querySelectorAll("#expiries rect").length > 1`)
	b.await(`[...document.querySelectorAll("polyline")].filter(line => line.getBBox().height > 0 && line.getBBox().width > 99).length == 2`)

	b.await(`scrollTo(0, 200) || (window.scrolled = scrollY == 200)`)
	b.await(`!window.scrolled && scrollY == 200`) // a later load kept the reader's place

	b.await(`location.search.includes("still") || document.querySelector("header a").click()`)
	looksRight(b, "demo", origin)
	b.await(`location.search == "?keyspace=stock&still" || document.querySelector("nav a[href*=stock]").click()`)
	b.await(text("#expiries code") + ` == "stock:<id>"`)

	b.visit(origin + "/?keyspace=listing")
	b.await(text("#follow") + `.match(/up to date[^]*Events\s+[1-9]/)`)
	b.visit(origin + "/?keyspace=listing&still")
	b.await(`location.search == "?keyspace=listing&still"`)
	looksRight(b, "follower", origin)
}

func TestAnAvalancheStandsOutAndKeysStayText(t *testing.T) {
	b := openBrowser(t)
	r := testenv.New(t, `
		scan { interval = "500ms" }
		keyspace "product" {
			key   = "product:<id>"
			query = "SELECT id, name FROM product"
			ttl   = "1h"
		}`)
	r.Products(1)
	pipe, sale := r.App.Pipeline(), time.Now().Add(20*time.Minute)
	for i := range 3000 {
		pipe.Set(t.Context(), fmt.Sprint("product:", 10_000+i), `"secret"`, time.Duration(600+i)*time.Second)
		pipe.Do(t.Context(), "set", fmt.Sprint("product:", 20_000+i), `"secret"`, "exat", sale.Unix()/60*60+30, "nx")
	}
	const markup = `product:<img src=x>"'</code><script>document.title=1</script>`
	pipe.Set(t.Context(), markup+":updating", 1, 0)
	_, err := pipe.Exec(t.Context())
	testenv.Must(t, err)
	r.Run(0, "hot", "pin", markup, "product:\x1b[2J\u202e\xff", "product:"+strings.Repeat("W", 1000))

	origin := r.Start("run").Stderr.URL(t)
	b.visit(origin)
	b.await(text("#problems") + `.match(/entries expire in the same second[^]*1 lock is held too long/)`)
	b.visit(origin + "/?still")
	b.await(`location.search == "?still"`)
	b.await(`[...document.querySelectorAll("rect:not(.avalanche)")].every(bar =>
		10 * bar.getBoundingClientRect().height < document.querySelector("rect.avalanche").getBoundingClientRect().height)`)
	b.await(`document.querySelectorAll("rect").length > 20`)
	hot, _ := b.eval(text("#hot")).(string)
	if !strings.Contains(hot, "<script>document.title=1</script>") || !strings.Contains(hot, `product:\x1b[2J\u202e\xff`) {
		t.Errorf("the hot keys read %q", hot)
	}
	b.await(`!document.querySelector("img, script") && !document.documentElement.outerHTML.includes("secret")`)
	looksRight(b, "trouble", origin)
}

func TestTheProofNamesAWrongKeyAsText(t *testing.T) {
	b := openBrowser(t)
	r := testenv.New(t, `
		scan { interval = "500ms" }
		keyspace "product" {
			key   = "product:<id>"
			query = "SELECT id, name FROM product"
			ttl   = "1h"
			follow {}
		}`)
	hostile := "</b><img src=x onerror=alert(1)>\u202e" + strings.Repeat("W", 120)
	r.DB.Do("CREATE TABLE product (id VARCHAR(200) PRIMARY KEY, name TEXT) CHARSET utf8mb4")
	r.DB.Do("INSERT INTO product VALUES (?, 'n'), ('a', 'n'), ('b', 'n')", hostile)
	r.Run(0, "refresh", "product:"+hostile, "product:a", "product:b")

	origin := r.Start("run").Stderr.URL(t)
	b.visit(origin)
	b.await(text("#proof") + `.match(/ 0 wrong[^]*vouched for since/)`)
	r.DB.Do("UPDATE product SET name = 'm' WHERE id = 'a'")
	b.await(text("#follow") + `.match(/p50 .*, p99 .* over 1 key/)`)
	testenv.Eventually(t, "a problem", func() bool { // which lasts only while the entry keeps going wrong
		testenv.Must(t, r.App.Set(t.Context(), "product:"+hostile, fmt.Sprintf(`{"id":%q,"name":"secret"}`, hostile), time.Hour).Err())
		return b.eval(text("#problems")+`.match(/no change explains, such as .*<img src=x[^]*an unlogged write/) != null`) == true
	})
	b.visit(origin + "/?still")
	b.await(`location.search == "?still"`)
	if shown, _ := b.eval(text("#proof")).(string); !strings.Contains(shown, `product:</b><img src=x onerror=alert(1)>\u202eW`) {
		t.Errorf("the proof reads %q", shown)
	}
	b.await(`!document.querySelector("img, script") && !document.documentElement.outerHTML.match(/secret|\u202e/)`)
	looksRight(b, "proof", origin)
}

func TestAHoldShowsInItsKeyspaceAndItsCauseStaysText(t *testing.T) {
	b := openBrowser(t)
	r := testenv.New(t, `
		scan { interval = "500ms" }
		keyspace "product" {
			key   = "product:<id>"
			query = "SELECT id, name FROM product"
			ttl   = "1h"
			prewarm {}
			bloom {}
			follow {}
		}`)
	r.DB.Do("CREATE TABLE product (id VARCHAR(200) PRIMARY KEY, name TEXT) CHARSET utf8mb4 SELECT 'a' AS id, 'ann' AS name")
	const hostile = "product:</p></li><img src=x onerror=alert(1)>\x1b[2J\u202e\n"
	for i := range 8 {
		testenv.Must(t, r.App.Set(t.Context(), fmt.Sprint(hostile, i), "\x80\x05\x95\x10secret", time.Hour).Err())
		r.DB.Do("INSERT INTO product VALUES (?, 'n')", fmt.Sprint(strings.TrimPrefix(hostile, "product:"), i))
	}
	r.Run(0, "hot", "pin", hostile+"0", `product:"><script>document.title=1</script>`, "product:"+strings.Repeat("W", 300))

	origin := r.Start("run").Stderr.URL(t)
	b.visit(origin)
	b.await(text("#follow") + `.includes("held: changed entries are deleted") && ` + text("#expiries") + `.includes("8 unreadable")`)
	b.await(text("#held") + `.includes("product:<id>") && ` + text("#jobs") + `.match(/prewarm\s+waits until the format/)`)
	b.visit(origin + "/?still")
	b.await(`location.search == "?still"`)
	for _, part := range []string{"#problems", "#hot"} {
		shown, _ := b.eval(text(part)).(string)
		if !strings.Contains(shown, `product:</p></li><img src=x onerror=alert(1)>\x1b[2J\u202e\n`) {
			t.Errorf("%s reads %q", part, shown)
		}
	}
	b.await(`!document.querySelector("img, script") && !document.documentElement.outerHTML.match(/secret|\u202e|up to date/)`)
	looksRight(b, "held", origin)
}
