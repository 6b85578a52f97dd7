from foreshock.cli.app import main

main()
