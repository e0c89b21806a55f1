module custom-file-go

go 1.23
