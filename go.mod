module satchel

go 1.25

ignore ./workspace
