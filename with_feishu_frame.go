// The long connection's frames: one protobuf message in each WebSocket message.

package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"
)

// The numbers of a frame's fields, and of a header's.
const (
	feishuSeqID, feishuLogID, feishuService, feishuMethod, feishuHeader, feishuPayload = 1, 2, 3, 4, 5, 8
	feishuKey, feishuValue                                                             = 1, 2
)

// A feishuFrame keeps every field as it came, since an acknowledgement sends them back.
type feishuFrame []feishuField

// A feishuField has a number or, if that is not nil, data.
type feishuField struct {
	id, number uint64
	data       []byte
}

func decodeFeishuFrame(wire []byte) (frame feishuFrame, err error) {
	take := func(n uint64) (taken []byte) {
		if n > uint64(len(wire)) {
			n, err = 0, errors.New("a damaged frame came over the long connection")
		}
		taken, wire = wire[:n], wire[n:]
		return taken
	}
	varint := func() uint64 {
		value, size := binary.Uvarint(wire)
		if size <= 0 {
			size = len(wire) + 1
		}
		take(uint64(size))
		return value
	}
	for len(wire) > 0 && err == nil {
		switch tag := varint(); tag & 7 {
		case 0:
			frame = append(frame, feishuField{id: tag >> 3, number: varint()})
		case 2:
			frame = append(frame, feishuField{id: tag >> 3, data: take(varint())})
		case 1: // no field of these two kinds is known
			take(8)
		default:
			take(4)
		}
	}
	return frame, err
}

func (f feishuFrame) encode() (wire []byte) {
	for _, field := range f {
		if field.data == nil {
			wire = binary.AppendUvarint(binary.AppendUvarint(wire, field.id<<3), field.number)
		} else {
			wire = binary.AppendUvarint(binary.AppendUvarint(wire, field.id<<3|2), uint64(len(field.data)))
			wire = append(wire, field.data...)
		}
	}
	return wire
}

func (f feishuFrame) data(id uint64) []byte {
	if i := slices.IndexFunc(f, func(field feishuField) bool { return field.id == id }); i >= 0 {
		return f[i].data
	}
	return nil
}

func (f feishuFrame) header(key string) string {
	for _, field := range f {
		if field.id != feishuHeader {
			continue
		}
		if header, _ := decodeFeishuFrame(field.data); string(header.data(feishuKey)) == key {
			return string(header.data(feishuValue))
		}
	}
	return ""
}

func (f feishuFrame) withHeader(key, value string) feishuFrame {
	header := feishuFrame{{id: feishuKey, data: []byte(key)}, {id: feishuValue, data: []byte(value)}}
	return append(slices.Clip(f), feishuField{id: feishuHeader, data: header.encode()})
}

func (f feishuFrame) withPayload(payload []byte) feishuFrame {
	f = slices.DeleteFunc(slices.Clone(f), func(field feishuField) bool { return field.id == feishuPayload })
	return append(f, feishuField{id: feishuPayload, data: payload})
}

// feishuPing has the first four fields even where they are zero: they are required.
func feishuPing(service uint64) feishuFrame {
	return feishuFrame{{id: feishuSeqID}, {id: feishuLogID}, {id: feishuService, number: service}, {id: feishuMethod}}.withHeader("type", "ping")
}

// feishuPieces holds the parts of payloads that were split, by the id that their frames share.
type feishuPieces map[string]feishuPartial

type feishuPartial struct {
	parts   [][]byte
	expires time.Time
}

// join returns the frame's whole payload, or nil while parts are missing. Feishu sends again what is given up on.
func (p feishuPieces) join(frame feishuFrame) []byte {
	const maxParts, maxPayloads, patience = 64, 16, 5 * time.Second
	id := frame.header("message_id")
	sum, _ := strconv.Atoi(frame.header("sum"))
	seq, _ := strconv.Atoi(frame.header("seq"))
	if sum <= 1 {
		return frame.data(feishuPayload)
	}
	maps.DeleteFunc(p, func(_ string, partial feishuPartial) bool { return time.Now().After(partial.expires) })
	parts := p[id].parts
	if parts == nil && sum <= maxParts && len(p) < maxPayloads {
		parts = make([][]byte, sum)
	}
	if seq < 0 || seq >= len(parts) {
		return nil
	}
	parts[seq] = frame.data(feishuPayload)
	size, whole := 0, true
	for _, part := range parts {
		size, whole = size+len(part), whole && part != nil
	}
	if delete(p, id); size > websocketMaxBytes {
		return nil
	} else if whole {
		return bytes.Join(parts, nil)
	}
	p[id] = feishuPartial{parts, time.Now().Add(patience)}
	return nil
}
