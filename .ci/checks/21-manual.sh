# The commands in the manual.
cargo test --locked --test product -- --ignored the_commands_of_every_page
