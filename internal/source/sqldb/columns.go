package sqldb

import (
	"github.com/cache-stoker/stoker/internal/keyspace"
	"github.com/cache-stoker/stoker/internal/source"
)

var families = map[Kind]source.Type{
	Integer: source.Integer, Boolean: source.Integer,
	Decimal: source.Decimal, Float: source.Float, JSON: source.JSON,
	Date: source.Date, DateTime: source.DateTime, utcTime: source.DateTime,
}

// valueColumns returns the columns that values are made of.
func (l *layout) valueColumns() []source.Column {
	if l.ks.Loader != nil {
		return nil
	}
	if l.ks.Shape == keyspace.Value {
		c := l.columns[l.value]
		return []source.Column{{Name: c.name, Type: families[c.Kind], Timestamp: c.Instant}}
	}
	columns := make([]source.Column, len(l.columns))
	for i, c := range l.columns {
		columns[i] = source.Column{Name: c.name, Member: l.members[i], Type: families[c.Kind], Timestamp: c.Instant}
	}
	return columns
}
