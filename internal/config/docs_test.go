package config

import (
	"regexp"
	"strings"
	"testing"
)

const manual = "../../docs/configuration.md"

func TestTheManualNamesEverySettingUnderItsBlock(t *testing.T) {
	parts := map[string]string{}
	for part := range strings.SplitSeq(readText(t, manual), "\n### ") {
		heading, text, _ := strings.Cut(part, "\n")
		parts[heading] = text
	}
	p := &parser{}
	p.parse([]byte(mysqlBlock + space("keyspace", "a:<id>", "")))
	equal(t, p.problems, nil)
	for _, s := range p.sections {
		block := s.path[strings.LastIndex(s.path, ".")+1:]
		for _, name := range s.settings {
			if !strings.Contains(parts[block], "`"+name+"`") {
				t.Errorf("%s is missing under the heading %q", name, block)
			}
		}
	}
}

func TestTheManualsExamplesAreValid(t *testing.T) {
	t.Setenv("STOKER_MYSQL_DSN", testDSN)
	examples := regexp.MustCompile("(?s)```hcl\n(.*?)```").FindAllStringSubmatch(readText(t, manual), -1)
	if len(examples) == 0 {
		t.Fatal("the manual has no examples")
	}
	for _, example := range examples {
		src := example[1]
		if !strings.Contains(src, "mysql {") {
			src += mysqlBlock
		}
		mustParse(t, src)
	}
}
