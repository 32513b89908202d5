module satchel/tests/peers

go 1.25
