from hdanet_cli.main import main

main()
