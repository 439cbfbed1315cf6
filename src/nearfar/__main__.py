from nearfar._cli.main import main

main()
