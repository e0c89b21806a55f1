module keep-if-greater-than-go

go 1.23
