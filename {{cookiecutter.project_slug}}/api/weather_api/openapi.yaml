openapi: 3.0.3
info:
  title: Weather
  description: Today's weather in a few cities.
  version: 1.0.0
# No `servers`: an agent gives the address with `server:`.
paths:
  /weather/{location}:
    get:
      # Foundry allows no dots in an operationId, so the module is named beside it.
      operationId: get_weather
      x-openapi-router-controller: weather_api.handlers
      summary: Get today's weather in a city, and whether it calls for an umbrella or a jacket.
      parameters:
        - name: location
          in: path
          required: true
          description: The name of a city.
          schema:
            type: string
            # `path` lets the name hold a slash, so that any unknown place gets the same answer.
            format: path
            minLength: 1
      responses:
        "200":
          description: The weather. For an unknown place, `weather` says that there is no data.
          content:
            application/json:
              schema:
                type: object
                required: [weather]
                additionalProperties: false
                properties:
                  location: {type: string}
                  weather: {type: string}
                  umbrella_needed: {type: boolean}
                  jacket_needed: {type: boolean}
  /health:
    get:
      operationId: get_health
      x-openapi-router-controller: weather_api.handlers
      summary: Report that the service is up.
      responses:
        "200":
          description: The service is up.
          content:
            application/json:
              schema:
                type: object
                required: [status]
                properties:
                  status: {type: string, enum: [ok]}
