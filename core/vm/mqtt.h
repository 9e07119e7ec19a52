/* The MQTT codec, as the module `moongate.core` has it under `mqtt`. */
#pragma once

#include <lua.h>

void mqtt_register(lua_State *lua);
