package mysql

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/cache-stoker/stoker/internal/problem"
)

// errDSN stands in for the driver's errors, which can quote a mistyped DSN's password.
var errDSN = problem.New("the MySQL DSN is not valid; write it like user:password@tcp(host:3306)/database, and check any parameters after the ?")

// dsn is a DSN, with what its parameters say of values.
type dsn struct {
	*mysql.Config
	collation string         // one of utf8mb4's, or "" for its default
	zone      *time.Location // of the times that the server prints, or nil if the DSN does not say
}

// CheckDSN reports why Open would refuse a DSN. Its error quotes nothing that could be a password.
func CheckDSN(text string) error {
	_, err := parseDSN(text)
	return err
}

func parseDSN(text string) (dsn, error) {
	cfg, err := mysql.ParseDSN(text)
	if err != nil && strings.Contains(text, "serverPubKey=") { // only a Go program can give that name a meaning
		return dsn{}, problem.New("the DSN's serverPubKey names a key that Stoker does not have; remove it, and have a tls block verify the server")
	}
	if err != nil || text == "" || !slices.Contains([]string{"tcp", "tcp4", "tcp6", "unix"}, cfg.Net) {
		return dsn{}, errDSN
	}
	d := dsn{Config: cfg}
	if cfg.ParseTime {
		d.zone = cfg.Loc
	}
	// The driver does not tell which character sets it was given, or whether its loc is only the default.
	_, parameters, _ := strings.Cut(text[strings.LastIndex(text, "/"):], "?")
	for parameter := range strings.SplitSeq(parameters, "&") {
		name, value, _ := strings.Cut(parameter, "=")
		value, _ = url.QueryUnescape(value)
		name = strings.ToLower(name[strings.LastIndexAny(name, "@.")+1:]) // a variable may be written @@session.name
		value = strings.ToLower(strings.Trim(value, `'"`))

		charset := "utf8mb4"
		switch name {
		case "loc":
			d.zone = cfg.Loc
		case "charset", "character_set_client", "character_set_connection", "character_set_results":
			charset, _, _ = strings.Cut(value, ",") // the others are for servers that lack the first
		case "collation", "collation_connection":
			var rules string
			charset, rules, _ = strings.Cut(value, "_")
			d.collation = "utf8mb4_" + rules
		}
		if !isUTF8.MatchString(charset) {
			return dsn{}, problem.New(notUTF8, name)
		}
	}
	return d, nil
}

var isUTF8 = regexp.MustCompile(`^utf8(mb[34])?$`)

// notUTF8 refuses a character set because only the app knows what it means. With charset=latin1, one app decodes
// the bytes as latin1, and another takes them for the UTF-8 that it once stored.
const notUTF8 = "the DSN's %s names a character set other than UTF-8, so the app may not read the text that Stoker would; " +
	"remove that parameter, and if columns of that character set hold UTF-8, select each as CONVERT(CAST(name AS BINARY) USING utf8mb4)"
